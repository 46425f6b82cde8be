# The file that holds the interpreter of the Ruby under test, and copies of it.
module Interpreter
  # Its libruby, or else its executable.
  def interpreter
    @interpreter ||= finish!(*Harness::RUBY, "--disable-gems", "-e", <<~'RUBY').stdout
      print File.read("/proc/self/maps")[%r{/\S*/libruby\S*\.so\S*}] || File.readlink("/proc/self/exe")
    RUBY
  end

  def libruby? = File.basename(interpreter).start_with?("libruby")
  def libruby = libruby? ? interpreter : skip("this Ruby has no libruby")

  # A path for a copy. A relocatable Ruby looks for its standard library beside libruby.
  def place_for_interpreter(name)
    directory = FileUtils.mkdir_p(scratch("#{name}/lib")).first
    File.symlink("#{File.dirname(interpreter)}/ruby", "#{directory}/ruby") if libruby?
    "#{directory}/#{File.basename(interpreter)}"
  end

  def copy_of_interpreter(name)
    place_for_interpreter(name).tap { |path| FileUtils.install(interpreter, path, mode: 0o755) }
  end

  # The command that runs a copy. Preloading wins over a search path that was linked in.
  def ruby_from(copy) = libruby? ? ["env", "LD_PRELOAD=#{copy}", *Harness::RUBY] : [copy]

  # A copy whose version symbols say that it is another minor version, such as "4.1".
  def interpreter_claiming(minor)
    image = File.binread(interpreter)
    symbols = finish!("nm", "--dynamic", interpreter).stdout
    ours = ruby_version[/\d+\.\d+/]
    numbers = ->(version) { version.split(".").map(&:to_i).pack("l*") }
    { "ruby_version" => [ours, minor], "ruby_api_version" => [numbers[ours], numbers[minor]] }
      .each do |symbol, (was, now)|
      offset = symbols[/^(\h+) R #{symbol}$/, 1].hex
      assert_equal was.b, image[offset, was.bytesize], "#{symbol} is not at its address in the file"
      image[offset, was.bytesize] = now.b
    end
    image.gsub!("ruby #{ours}.".b, "ruby #{minor}.".b)
    # Ruby will not start unless its built-in bytecode claims the same version.
    image.gsub!("YARB#{numbers[ours]}".b, "YARB#{numbers[minor]}".b)
    place_for_interpreter("claims-#{minor}").tap { |path| File.binwrite(path, image, perm: 0o755) }
  end
end
