# The Ruby pod's program. It rests half the time, since the node has little processor to spare.
module Billing
  class Invoice
    def total
      sum = 0
      sum += 1 while sum < 100_000
    end
  end
end

class Checkout
  def pay = Billing::Invoice.new.total
end

# Names in these encodings need the iconv modules of rbloupe's image.
JAPANESE = "\xBB\xD9\xCA\xA7".force_encoding("EUC-JP") # 支払
LATIN = "r\xE9gl\xE9".force_encoding("ISO-8859-1") # réglé
Checkout.class_eval("def #{LATIN} = pay")
Checkout.class_eval("def #{JAPANESE} = send(LATIN)")

loop do
  started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  Checkout.new.send(JAPANESE)
  sleep Process.clock_gettime(Process::CLOCK_MONOTONIC) - started
end
