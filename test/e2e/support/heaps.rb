require_relative "jemalloc"
require_relative "pprof"

# Reads the heaps of fixtures/heap.rb.
module Heaps
  include Jemalloc

  def start_heap(*args, **options) = start_target("heap.rb", *args, **options)

  def read_heap(target, *flags)
    path = scratch("heap-#{children.size}.pb.gz")
    finish!(Harness::RBLOUPE, "heap", "--pid", target.respond_to?(:pid) ? target.pid : target, "--file", path, *flags)
    Pprof.read(path)
  end

  def evaluate(target, code)
    target.tell(code)
    target.next_report.first
  end

  def bytes_of(samples) = samples.sum { |sample| sample.values.last }
  def counts_of(samples) = samples.by_label("class").transform_values(&:total)
end
