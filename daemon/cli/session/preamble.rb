# Loaded through RUBYOPT by the Rubies of a command whose calls rbloupe takes. It does nothing once
# rbloupe has let go of its lock, and can be deleted when that command's processes are gone.

# Its addresses differ after each exec. The modulus is small, so that the sum gives none away.
image = begin
  (File.binread("/proc/self/auxv").unpack("Q*").inject(:+) % 65_521).to_s
rescue SystemCallError
  nil
end

# Returns whether rbloupe still listens.
await = lambda do |sign, seconds|
  marker = File.join(File.dirname(__FILE__), $$.to_s)
  deadline = Process.clock_gettime(Process::CLOCK_MONOTONIC) + seconds
  until File.open(__FILE__) { |file| file.flock(File::LOCK_SH | File::LOCK_NB) }
    return true if File.exist?(marker) && (!sign || File.binread(marker) == sign)
    return true if Process.clock_gettime(Process::CLOCK_MONOTONIC) > deadline

    sleep 0.002
  end
  false
rescue SystemCallError
  false
end

if await.call(image, 5)
  if Process.respond_to?(:_fork)
    Process.singleton_class.prepend(Module.new do
      %i[_fork daemon].each do |name|
        define_method(name) do |*arguments|
          result = super(*arguments)
          await.call(image, 5) if result == 0
          result
        end
      end
    end)
  end
  at_exit do
    Process.ppid
    await.call("named", 1)
  end
  TracePoint.new(:call, :return) { nil }.enable
end
