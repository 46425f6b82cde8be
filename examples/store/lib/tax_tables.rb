module TaxTables
  # It is worked out at every boot, though it never changes.
  CENTS = Array.new(1_500_000) { |cents| (cents * 19r / 100).round }.freeze
end
