module Search
  Match = Struct.new(:name)
  RESULTS = {} # by query, and never emptied

  def self.run(query)
    RESULTS[query] ||= Array.new(500) { |rank| Match.new("#{query} #{rank}") }
    RESULTS[query].map(&:name)
  end
end
