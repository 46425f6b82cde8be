# Loaded through RUBYOPT by the Rubies of a command whose calls rbloupe takes. It does nothing once
# rbloupe's socket is gone, and can be deleted when that command's processes are.
listens = -> { File.socket?(File.join(__dir__, "socket")) }

begin
  require_relative "rbloupe_calls.so" if RUBY_ENGINE == "ruby" && listens.call
  itself # the first call introduces the process to rbloupe
rescue LoadError, NotImplementedError => e
  warn "rbloupe: pid #{$$} cannot load the extension that counts calls: #{e.message}" if listens.call
end
