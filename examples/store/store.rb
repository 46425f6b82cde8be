require "digest"
require "json"
require "sinatra/base"
require_relative "lib/catalog"
require_relative "lib/order"
require_relative "lib/report_job"
require_relative "lib/search"
require_relative "lib/tax_tables"

class Store < Sinatra::Base
  get "/products/:number" do
    product = Catalog.find(params[:number].to_i)
    Audit.sign(product) if ENV["RBLOUPE_SERVICE_VERSION"] == "2"
    product.to_h.to_json
  end

  get "/orders/:size" do
    { total: Order.new(params[:size].to_i).total }.to_json
  end

  get "/search" do
    Search.run(params[:q].to_s).first(5).to_json
  end

  post "/reports/:year" do
    Thread.new(params[:year].to_i) { |year| ReportJob.new.perform(year) }
    "started\n"
  end
end

# What version 2 adds.
module Audit
  def self.sign(product)
    2000.times.reduce(product.name) { |text, _| Digest::SHA256.hexdigest(text) }
  end
end
