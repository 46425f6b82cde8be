require "stringio"
require "zlib"
require_relative "protobuf"
require_relative "samples"

# A gzipped pprof file. Field numbers are those of profile.proto.
class Pprof
  Mapping = Struct.new(:id, :has_functions, :has_filenames, :has_line_numbers, :file, :build_id)
  Function = Struct.new(:id, :name, :system_name, :file)
  Location = Struct.new(:id, :mapping_id, :lines, :address)
  Line = Struct.new(:function_id, :number)

  def self.read(path) = new(File.binread(path))

  def initialize(gzipped)
    @message = Protobuf.new(Zlib.gunzip(gzipped))
  end

  def strings = @strings ||= @message.all(6).map { |text| text.dup.force_encoding("UTF-8") }
  def sample_types = @message.messages(1).map { |type| value_type(type) }
  def time_nanos = @message.int(9)
  def duration_nanos = @message.int(10)
  def period_type = @message.messages(11).map { |type| value_type(type) }.last
  def period = @message.int(12)
  def comments = @message.ints(13).map { |index| strings.fetch(index) }
  def lost_samples = comments.join[/samples lost\D*(\d+)/, 1].to_i

  def mappings
    @message.messages(3).map { |m| Mapping.new(m.int(1), *[7, 8, 9].map { |n| m.int(n) == 1 }, string(m, 5), string(m, 6)) }
  end

  def locations
    @message.messages(4).map do |m|
      Location.new(m.int(1), m.int(2), m.messages(4).map { |l| Line.new(l.int(1), l.int(2)) }, m.int(3))
    end
  end

  def functions
    @message.messages(5).map { |m| Function.new(m.int(1), *[2, 3, 4].map { |n| string(m, n) }) }
  end

  # Names lose the `::` that protects them from pprof's graphs; `functions` keeps it.
  def samples
    @samples ||= begin
      frames = frames_by_location
      Samples.new(@message.messages(2).map do |m|
        labels = m.messages(3).to_h { |label| [string(label, 1), string(label, 2)] }
        Sample.new(m.ints(1).reverse.map { |id| frames.fetch(id) }, labels, m.ints(2))
      end)
    end
  end

  private

  def string(message, number) = strings.fetch(message.int(number))
  def value_type(message) = "#{string(message, 1)}/#{string(message, 2)}"

  def frames_by_location
    by_id = functions.to_h { |function| [function.id, function] }
    locations.to_h do |location|
      line = location.lines.first
      function = by_id.fetch(line.function_id)
      [location.id, Frame.new(function.name.delete_prefix("::"), function.file, line.number)]
    end
  end
end
