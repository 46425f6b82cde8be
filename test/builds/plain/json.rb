# As much of JSON as the fixtures use, for a Ruby that cannot load extensions.
module JSON
  def self.generate(value)
    case value
    when Hash then "{#{value.map { |key, item| "#{generate(key)}:#{generate(item)}" }.join(",")}}"
    when Array then "[#{value.map { |item| generate(item) }.join(",")}]"
    when String, Symbol then %("#{value.to_s.gsub(/["\\\x00-\x1f]/) { |c| format("\\u%04x", c.ord) }}")
    when nil then "null"
    else value.to_s
    end
  end
end
