require_relative "helper"
require_relative "support/go_pprof"
require_relative "support/native"

# Where the names of native frames come from, and what a bad file costs.
class NativeNamesTest < EndToEndTest
  include GoPprof
  include Native

  def test_cpp_is_demangled
    assert_under("Extension.mangled", enough(start_jobs("mangled"), "Extension.mangled")) do |names|
      names == ["shop::Cart<int>::total", *CHAIN.drop(1)]
    end
  end

  def test_a_stripped_file_gives_offsets_that_pprof_can_name_later
    samples = enough(start_jobs("chain", library: library = stripped))
    assert_under("Extension.chain", samples) { |names| names == offsets }
    assert_empty samples.through("exported_neighbour").to_a

    path = Dir[scratch("profile-*")].first
    assert_equal build_id, Pprof.read(path).mappings.find { |mapping| mapping.file == library }.build_id
    need_go_pprof
    finish!(RBLOUPE, "report", path, "--file", "copy.pb.gz")
    FileUtils.mv(extension("whole"), library)
    [path, "copy.pb.gz"].each do |file|
      table = go_pprof("-top", "-symbolize=force", file).stdout
      [*CHAIN, "Jobs.chain"].each { |name| assert_includes table, name }
    end
  end

  # The link is absolute, and means nothing outside.
  def test_a_debug_file_in_the_targets_own_mount_namespace
    skip "no /usr/lib/debug to mount on" unless File.directory?("/usr/lib/debug")
    finish!("objcopy", "--only-keep-debug", extension("whole"), "extension.debug")
    link = "/usr/lib/debug/.build-id/#{build_id[0, 2]}/#{build_id[2..]}.debug"
    setup = "mount -t tmpfs none /usr/lib/debug; mkdir -p #{File.dirname(link)}; cp extension.debug /usr/lib/debug; " \
            "ln -s /usr/lib/debug/extension.debug #{link}; exec \"$@\""
    target = start_jobs("chain", library: stripped, ruby: ["unshare", "--mount", "sh", "-ec", setup, "sh", *RUBY])

    assert_under("Extension.chain", enough(target)) { |names| names == CHAIN }
  end

  # The loader reads none of what these spoil.
  ODDITIES = {
    truncated: ->(path) { File.truncate(path, section(path, ".symtab").offset + 30) },
    endless_sections: ->(path) { File.binwrite(path, [0xffff].pack("S"), 60) },
    unended_names: ->(path) { section(path, ".strtab").then { File.binwrite(path, "x" * _1.size, _1.offset) } },
    huge_symbols: ->(path) { inflate(path, ".symtab") },
    huge_search_table: ->(path) { inflate(path, ".eh_frame_hdr") },
    random_rules: ->(path) { section(path, ".eh_frame").then { File.binwrite(path, Random.new(1).bytes(_1.size), _1.offset) } },
    # DW_CFA_undefined of register 2**26, for which libdw would make room.
    huge_register: ->(path) { File.binwrite(path, "\x07\x80\x80\x80\x20".b, section(path, ".eh_frame").offset + 17) }
  }.freeze

  ODDITIES.each do |name, spoil|
    define_method("test_an_odd_file_costs_only_its_own_names_#{name}") do
      library = extension.tap { |path| instance_exec(path, &spoil) }
      target = start_jobs("chain", "compress", library: library)
      daemon = serve(target, rate: RATE)
      daemon.await(target.pid)
      samples = Samples.new
      Patience.wait_for("samples") do
        (samples += daemon.profile("seconds=0.3&native=1").samples).through("Zlib::Deflate.deflate").total >= 100
      end

      assert_under("Zlib::Deflate.deflate", samples, 0.8) { |names| names.include?("deflate") }
      assert_under("Extension.chain", samples) do |names|
        names.any? && (names - CHAIN - ["(truncated)"]).all?(/\Aextension\.so\+0x\h+\z/)
      end
      assert_operator Procfs.peak_rss_bytes(daemon.child.pid), :<, 512 << 20
    end
  end

  private

  Section = Struct.new(:index, :offset, :size)

  def enough(target, name = "Extension.chain") = record_native(target) { |samples| samples.through(name).total >= 200 }
  def stripped = extension("stripped").tap { |path| finish!("strip", path) }
  def build_id = @build_id ||= finish!("readelf", "--notes", extension("whole")).stdout[/Build ID: (\h+)/, 1]

  # The linker puts code at the address that is its offset.
  def offsets
    @offsets ||= finish!("nm", extension("whole")).stdout.then do |symbols|
      CHAIN.map { |name| format("extension.so+0x%x", symbols[/^(\h+) t #{name}$/, 1].hex) }
    end
  end

  def section(path, name)
    table = finish!("readelf", "--sections", "--wide", path).stdout
    index, offset, size = table.match(/\[ *(\d+)\] #{name} +\S+ +\h+ (\h+) (\h+)/).captures
    Section.new(index.to_i, offset.hex, size.hex)
  end

  # The file grows by a hole, so that the section really is that long.
  def inflate(path, name)
    headers = File.binread(path, 8, 40).unpack1("Q")
    File.binwrite(path, [3 << 29].pack("Q"), headers + 64 * section(path, name).index + 32)
    File.truncate(path, 1 << 31)
  end
end
