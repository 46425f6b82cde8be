# Builds fixtures/native_extension.c, runs it under fixtures/native.rb, and reads native frames.
module Native
  CHAIN = %w[chain_outer chain_middle chain_inner].freeze
  RATE = 2999
  KERNEL_FILE = "[kernel]".freeze
  ENV["RUBY_ABI_CHECK"] = "0" # the extension is built for no Ruby in particular

  def self.image(harness)
    @image ||= begin
      harness.finish!("gcc", "-O2", "-g", "-shared", "-fPIC", "-fomit-frame-pointer", "-fno-toplevel-reorder",
                      "-Wl,--build-id", "-o", "built.so", harness.fixture("native_extension.c"), "-lsqlite3", "-pthread")
      File.binread(harness.scratch("built.so"))
    end
  end

  # The path of a new copy.
  def extension(directory = "plain")
    "#{FileUtils.mkdir_p(scratch(directory)).first}/extension.so".tap { |path| File.binwrite(path, Native.image(self)) }
  end

  def start_jobs(*jobs, library: extension, ruby: Harness::RUBY) = start_target("native.rb", library, *jobs, ruby: ruby)

  # Adds windows up until the block says that there are enough samples.
  def record_native(target, rate: RATE, window: 0.4)
    samples = Samples.new
    Patience.wait_for(-> { "enough of #{samples}" }) do
      yield samples += record("--native", "--pid", target.pid, "--rate", rate, "--duration", window).first.samples
    end
    samples
  end

  # The names after the given one, as far as the kernel: an interrupt may land on any stack.
  def under(name, sample)
    sample.frames.drop_while { |frame| frame.name != name }.drop(1).take_while { |frame| frame.file != KERNEL_FILE }.map(&:name)
  end

  # The block is given what is under the method, and must accept this share of its samples.
  def assert_under(name, samples, share = 0.99)
    inside = samples.through(name)
    right = inside.where { |sample| yield under(name, sample) }
    assert_operator inside.total, :>, 0, -> { "no #{name} in #{samples}" }
    assert_operator right.total, :>=, share * inside.total,
                    -> { "of #{inside.total} in #{name}, wrong are #{Samples.new(inside.to_a - right.to_a)}" }
    right.total.fdiv(inside.total)
  end
end
