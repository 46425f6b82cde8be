require_relative "bench"
require_relative "../e2e/support/rails_app"

# What following requests costs: the host's other processes, each request, and the loaded Rails app.
class RequestsBench < Bench
  SWITCHES = 50_000
  WINDOW = Integer(ENV.fetch("WINDOW", 30))
  WARM_UP = WINDOW / 3

  def run
    bystanders
    clean_up
    each_request
    clean_up
    RailsApp.obstacle(self)&.then { |reason| return puts "Skipped Rails: #{reason}." }
    rails
  end

  private

  def stop(daemon) = daemon.child.signal("TERM").then { daemon.child.wait }

  # What the block's figures grow by while a daemon watches the target.
  def growth(target, &figures)
    Array.new(ROUNDS) do
      without = figures.call
      daemon = serve(target, rate: nil)
      with = Array.new(2) { figures.call }.last # the first shows the daemon a request
      stop(daemon)
      with.zip(without).map { |more, less| more - less }
    end.transpose
  end

  def bystanders
    finish!("cc", "-O2", "-D_GNU_SOURCE", "-o", scratch("ping_pong"), fixture("ping_pong.c"))
    server = start_target("requests/cost.ru")
    puts "A process that is no Ruby, as percent of a core at #{SWITCHES} a second: median (and range) of #{ROUNDS} rounds"
    { "no Ruby" => start("sleep", "infinity"), "an idle Ruby" => start_target("idle.rb"), "a server" => server }.each do |title, target|
      switches, calls = growth(target) do
        server.tell("").then { server.next_report } if target == server
        JSON.parse(finish!(scratch("ping_pong")).stdout).map { |nanoseconds| nanoseconds * SWITCHES / 1e7 }
      end
      print_row "switches, host with #{title}", switches, "% "
      print_row "calls, host with #{title}", calls, "% "
    end
  end

  def each_request
    app = start_target("requests/cost.ru")
    calls, requests = growth(app) { app.tell("").then { app.next_report } }
    puts "A Rack app with 60 frames on Ruby #{ruby_version}, with warm caches"
    print_row "each watched call in a request", calls, "us"
    print_row "each request", requests, "us"
  end

  # Two apps share one CPU, and so its every change of speed. They are watched in turn.
  def rails
    apps = Array.new(2) { RailsApp.new(self, workers: 1) }
    apps.each { |app| finish!("taskset", "--all-tasks", "--pid", "--cpu-list", 0, app.workers.first) }
    under_load(apps, WARM_UP)
    rounds = Array.new(ROUNDS) { [turn(*apps), turn(*apps.reverse)].transpose }
    slowdowns = rounds.map { |ratios, _| 100 * (Math.sqrt(ratios.inject(:*)) - 1) }
    daemons = rounds.map { |_, shares| 50 * shares.sum }

    puts "Rails under Puma with default settings, beside an unwatched twin: #{ROUNDS} rounds of twice #{WINDOW} s"
    print_row "its CPU for each request grows by", slowdowns, "% "
    print_row "daemon, over the app's CPU", daemons, "% "
    print_row "in all (goal: 0.7)", slowdowns.zip(daemons).map(&:sum), "% "
  end

  # Returns the ratio of their CPU times for a request, and the daemon's share of the watched one's.
  def turn(watched, twin)
    daemon = serve(watched.master, rate: nil)
    under_load([watched, twin], WARM_UP)
    before = Procfs.family_cpu_seconds(daemon.child.pid)
    (cpu, requests), (twins_cpu, twins_requests) = under_load([watched, twin], WINDOW)
    own = Procfs.family_cpu_seconds(daemon.child.pid) - before
    stop(daemon)
    [cpu / requests / (twins_cpu / twins_requests), own / cpu]
  end

  # Each app's CPU seconds and requests.
  def under_load(apps, seconds)
    loads = apps.map { |app| [app.start_load(seconds, connections: 4), Procfs.cpu_seconds(app.workers.first)] }
    apps.zip(loads).map do |app, (load, before)|
      load.wait
      [Procfs.cpu_seconds(app.workers.first) - before, Integer(load.stdout[/(\d+) requests in/, 1])]
    end
  end
end
