# A small web shop with one fault for each of the guides in docs/guides.
require_relative "store"

run Store
