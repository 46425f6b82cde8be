# A small shop that checks out orders until it is stopped: something to profile.
require "digest"
require "json"

module Shop
  Item = Struct.new(:name, :cents)

  class Catalog
    def initialize(size)
      @items = Array.new(size) { |number| Item.new("item-#{number}", 100 + number * 37 % 5000) }
    end

    # The hot spot: a linear search where a Hash would do.
    def find(name)
      @items.find { |item| item.name == name }
    end
  end

  class Order
    def initialize(catalog, names)
      @items = names.map { |name| catalog.find(name) }
    end

    def total
      @items.sum(&:cents)
    end

    def receipt
      JSON.generate(items: @items.map(&:to_h), total: total)
    end
  end

  module Payment
    def self.sign(receipt)
      200.times.reduce(receipt) { |text, _| Digest::SHA256.hexdigest(text) }
    end
  end
end

catalog = Shop::Catalog.new(1000)
loop do
  order = Shop::Order.new(catalog, Array.new(20) { "item-#{rand(1000)}" })
  Shop::Payment.sign(order.receipt)
end
