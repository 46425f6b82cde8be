# For tests that repeat a check with another allocator.
module Jemalloc
  LIBRARY = Dir["/usr/lib/*/libjemalloc.so.2"].first

  # The environment that preloads it. A Ruby with another C library cannot load this system's.
  def jemalloc_env
    env = { "LD_PRELOAD" => LIBRARY || skip("this needs libjemalloc2") }
    maps = finish(*Harness::RUBY, "--disable-gems", "-e", 'print File.read("/proc/self/maps")', env: env).stdout
    maps.include?("libjemalloc") ? env : skip("this Ruby cannot load this system's jemalloc")
  end
end
