require_relative "storefront"

# What the web page shows, for tests that drive it.
module Paging
  include Storefront

  def teardown
    @proxy&.close
    super
  end

  def state = URI.decode_www_form(browser.url[/#(.*)/, 1].to_s).to_h
  def shown?(id) = browser.run("return document.getElementById(arguments[0]).checkVisibility()", id)
  def value_of(id) = browser.run("return document.getElementById(arguments[0]).value", id)
  def names = browser.run("return [...document.querySelectorAll('#rank-rows .code')].map((cell) => cell.title.split('\\n')[0])")

  # Returns the text once it is on screen and matches.
  def await_text(selector, pattern)
    script = "const found = document.querySelector(arguments[0]); return found?.checkVisibility() ? found.textContent : ''"
    Patience.wait_for(-> { "#{pattern.inspect} in #{selector} at #{browser.url}: #{browser.run("return document.body.innerText")}" }) do
      browser.run(script, selector).then { _1 if _1.match?(pattern) }
    end
  end

  def await_profile = browser.await("return location.hash.includes('id=') && !document.getElementById('profile').hidden")

  def open_profile(server, query)
    browser.visit("about:blank")
    browser.visit(server.url("/#view=profile&#{query}"))
    await_profile
  end

  def edit_address(pattern, replacement) = browser.visit(browser.url.sub(pattern, replacement))

  def at_width(width)
    browser.devtools("Emulation.setDeviceMetricsOverride", width: width, height: 900, deviceScaleFactor: 1, mobile: false)
    yield
    browser.devtools("Emulation.clearDeviceMetricsOverride")
  end

  # The texts of those that overflow their own box or the window.
  def cut_off(selector)
    browser.run(<<~JS, selector)
      const isCut = (box) => box.scrollWidth > box.clientWidth + 1 || box.getBoundingClientRect().right > innerWidth;
      return [...document.querySelectorAll(arguments[0])].filter(isCut).map((box) => box.textContent);
    JS
  end

  # Returns the path of the file.
  def download(format)
    FileUtils.rm_f(Dir["#{browser.downloads}/*"])
    ask_to_download(format)
    Patience.wait_for("the download") { Dir["#{browser.downloads}/*"].grep_v(/crdownload/).find { File.size?(_1) } }
  end

  def ask_to_download(format)
    browser.click("#download summary")
    browser.click("#downloads a[href$='format=#{format}']")
  end
end
