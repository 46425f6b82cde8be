# What the recordings hold: threads at rest under each kind of frame, and one too deep to keep whole.
class Metal
  class_eval("def dispatch(name, request, response); __send__(name); end", "lib/action_controller/metal.rb")
end

module Shop
  LOCK = Mutex.new

  class Orders < Metal
    def show
      "order 7" =~ /\d/
      [1].each { [2].map { aliased } }
    end

    def original
      raise "declined"
    rescue RuntimeError
      defined_by_block
    end
    alias aliased original

    define_method(:defined_by_block) { Class.new { def call; Orders.lock; end }.new.call }
    def self.lock; eval("proc { LOCK.lock }").call; end
  end

  def self.descend(left); left.zero? ? sleep : descend(left - 1); end
  singleton_class.class_eval("def caf\xE9; descend(1100); end".dup.force_encoding("ISO-8859-1"))
end

Shop::LOCK.lock
threads = [Thread.new { Shop::Orders.new.dispatch("show", nil, nil) },
           Thread.new { Shop.__send__("caf\xE9".dup.force_encoding("ISO-8859-1")) }]
threads.first.name = "worker"
Thread.pass until threads.all?(&:stop?)
puts Process.pid
$stdout.close
sleep 60
