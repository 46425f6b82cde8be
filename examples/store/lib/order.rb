require_relative "database"

class Order
  def initialize(size)
    @numbers = (1..size).to_a
  end

  def total
    @numbers.sum { |number| Database.query("SELECT cents FROM prices WHERE number = #{number}") }
  end

  def refund
    -total
  end
end
