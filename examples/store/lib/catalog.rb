module Catalog
  Product = Struct.new(:number, :name)
  PRODUCTS = Array.new(50_000) { |number| Product.new(number, "product-#{number}") }

  # A linear search, where an index would do.
  def self.find(number)
    PRODUCTS.find { |product| product.number == number }
  end
end
