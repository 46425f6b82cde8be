require "json"
require "net/http"
require_relative "patience"

# Headless Chromium, through ChromeDriver's WebDriver protocol. The harness's clean-up ends both.
class Browser
  FLAGS = %w[--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
             --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server].freeze
  # Even without a window, the address bar's menus are loaded as pages, for a second of CPU time.
  NO_MENUS = "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup".freeze
  # No name resolves, so nothing that a page asks for can leave this host.
  OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".freeze
  KEYS = { tab: "\uE004", enter: "\uE007", escape: "\uE00C", left: "\uE012", up: "\uE013", right: "\uE014",
           down: "\uE015", shift: "\uE008", end: "\uE010", page_up: "\uE00E" }.freeze

  # Why it cannot run here, or nil.
  def self.obstacle(harness)
    missing = %w[chromium chromedriver].reject { |program| harness.which(program) }
    "the browser tests need #{missing.join(" and ")}" if missing.any?
  end

  attr_reader :downloads

  def initialize(harness, width: 1400, height: 900)
    home = harness.scratch("browser-#{harness.children.size}")
    FileUtils.mkdir_p(@downloads = "#{home}/downloads")
    driver = harness.start("chromedriver", "--port=0",
                           env: { "HOME" => home, "TMPDIR" => harness.scratch })
    @port = driver.wait_for("its port") { driver.stdout[/started successfully on port (\d+)/, 1] }
    flags = [*FLAGS, NO_MENUS, OFFLINE, "--user-data-dir=#{home}/data", "--window-size=#{width},#{height}"]
    flags << "--no-sandbox" if Process.euid.zero?
    options = { binary: harness.which("chromium"), args: flags,
                prefs: { "download.default_directory" => downloads } }
    wishes = { "goog:chromeOptions" => options, "goog:loggingPrefs" => { browser: "ALL" } }
    @session = "/session/#{post("/session", capabilities: { alwaysMatch: wishes })["sessionId"]}"
  end

  # Leaves the page, its history, its errors and what was emulated behind.
  def change_tab
    old = devtools("Target.getTargetInfo")["targetInfo"]["targetId"]
    post("/window", handle: post("/window/new", type: "tab")["handle"])
    devtools("Target.closeTarget", targetId: old)
    errors
  end

  def visit(url) = post("/url", url: url)
  def url = run("return location.href")
  def back = post("/back")

  # `script` is a function's body. A promise that it returns is awaited.
  def run(script, *arguments) = post("/execute/sync", script: script, args: arguments)

  # Returns the script's first value that is true in Ruby.
  def await(script, *arguments)
    Patience.wait_for(-> { "`#{script}` with #{arguments}; the console has #{errors}" }) { run(script, *arguments) }
  end

  def texts(selector) = run("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)
  def text(selector) = await("return document.querySelector(arguments[0])?.textContent || null", selector)
  def click(selector) = post("/element/#{find(selector)}/click")
  def type(selector, text) = post("/element/#{find(selector)}/value", text: text)

  # At a point of the window.
  def click_at(x, y)
    steps = [{ type: "pointerMove", x: x.round, y: y.round }, { type: "pointerDown", button: 0 },
             { type: "pointerUp", button: 0 }]
    post("/actions", actions: [{ type: "pointer", id: "mouse", actions: steps }])
  end

  def drag(from_x, to_x, y)
    steps = [{ type: "pointerMove", x: from_x.round, y: y.round }, { type: "pointerDown", button: 0 },
             { type: "pointerMove", x: to_x.round, y: y.round, duration: 0 }, { type: "pointerUp", button: 0 }]
    post("/actions", actions: [{ type: "pointer", id: "mouse", actions: steps }])
  end

  def holding(key)
    act = ->(type) { post("/actions", actions: [{ type: "key", id: "keyboard", actions: [{ type: type, value: KEYS.fetch(key) }] }]) }
    act.call("keyDown")
    yield
    act.call("keyUp")
  end

  # Each is a character, or a name in KEYS.
  def press(*keys)
    steps = keys.product(%w[keyDown keyUp]).map { |key, type| { type: type, value: KEYS.fetch(key, key) } }
    post("/actions", actions: [{ type: "key", id: "keyboard", actions: steps }])
  end

  def devtools(command, **parameters) = post("/goog/cdp/execute", cmd: command, params: parameters)
  def prefer(scheme) = devtools("Emulation.setEmulatedMedia", features: [{ name: "prefers-color-scheme", value: scheme }])
  def screenshot = devtools("Page.captureScreenshot")["data"].unpack1("m")

  # Exceptions, failed requests and breaches of the content policy, since the last call.
  def errors = post("/se/log", type: "browser").select { _1["level"] == "SEVERE" }.map { _1["message"] }

  private

  def find(selector) = await("return document.querySelector(arguments[0])", selector).values.first

  def post(path, body = {})
    reply = Net::HTTP.start("127.0.0.1", @port, nil, read_timeout: Patience::LIMIT) do |http|
      http.post("#{@session}#{path}", JSON.generate(body), "Content-Type" => "application/json")
    end
    value = JSON.parse(reply.body)["value"]
    raise "WebDriver #{path}: #{value["message"]}" unless reply.code == "200"

    value
  end
end
