require "net/http"
require_relative "../../e2e/support/patience"

# Two versions of a small server under a light load, with a slow request now and then. One version is
# replaced by a new one every minute.
class Shop
  STABLE = "v0".freeze
  PAUSE = 0.2
  DEPLOY_SECONDS = 60

  attr_reader :served

  # `deployer` runs the fixture of that name, and `upstream` is the port of Serving's.
  def initialize(deployer, upstream)
    @deployer = deployer
    @paths = [*["/spin/0.002"] * 18, "/upstream/#{upstream}/0.3", "/account"]
    @served = 0
    @stable = order("start", STABLE)
  end

  def serve_until(deadline)
    1.step do |number|
      break if Patience.now > deadline

      canary = order("start", "v#{number}")
      ask([@stable, canary], [Patience.now + DEPLOY_SECONDS, deadline].min)
      order("stop", "v#{number}")
    end
  end

  private

  def order(verb, version)
    @deployer.tell("#{verb} shop #{version}")
    @deployer.next_report
  end

  def ask(ports, deadline)
    @paths.product(ports).cycle do |path, port|
      break if Patience.now > deadline

      Net::HTTP.start("127.0.0.1", port, nil, read_timeout: Patience::LIMIT) { _1.get(path).value }
      @served += 1
      sleep PAUSE
    end
  end
end
