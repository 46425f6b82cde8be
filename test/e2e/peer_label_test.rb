require_relative "helper"
require_relative "support/network_namespace"
require_relative "support/waiting"

# The label `peer` in the daemon. rubies/peer_test.rb has every kind of descriptor.
class PeerLabelTest < EndToEndTest
  include Waiting

  CAPABILITIES = "-all,+sys_admin,+sys_ptrace,+dac_read_search".freeze
  AS_THE_SERVICE = %W[setpriv --reuid 65534 --regid 65534 --clear-groups --bounding-set #{CAPABILITIES}
                      --inh-caps #{CAPABILITIES} --ambient-caps #{CAPABILITIES}].freeze

  def test_a_reused_descriptor_has_its_new_peer
    target = start_scene("sockets")
    before = peers_at_rest(target)["moving"]
    profile, is_reused = record_wall_during(target) do
      sleep 0.3
      ask(target, "move").tap { sleep 0.3 }
    end

    assert is_reused
    assert_equal [before, ask(target, "peers")["moving"]].sort, profile.samples.labelled("thread", "moving").label_values("peer").compact.sort
  end

  def test_it_filters_and_is_bounded_but_is_not_scraped
    target = start_scene("sockets")
    path = peers_at_rest(target)["unix"]
    daemon = serve(target, rate: 99).tap { |served| served.await(target.pid) }

    assert_equal ["unix"], daemon.profile("type=wall&seconds=0.2&peer=#{path}").samples.label_values("thread")
    scraped = daemon.profile("type=wall&seconds=1", route: "/debug/pprof/profile").samples
    assert_includes scraped.label_values("state"), "blocked"
    assert_equal [nil], scraped.label_values("peer")

    ask(target, "crowd", 80)
    values = daemon.profile("type=wall&seconds=0.2").samples.label_values("peer").compact
    assert_equal 64, (values - ["(other)"]).size
    assert_includes values, "(other)"
  end

  def test_the_services_capabilities_reach_into_another_network_namespace
    NetworkNamespace.obstacle(self)&.then { |why| skip why }
    FileUtils.chmod(0o755, scratch)
    FileUtils.install(RBLOUPE, scratch("rbloupe"), mode: 0o755)
    target = start_scene("sockets", ruby: [*NetworkNamespace.new(self).prefix, *RUBY])
    peers = peers_at_rest(target)
    taken = JSON.parse(finish!(*AS_THE_SERVICE, scratch("rbloupe"), "snapshot", "--pid", target.pid, "--json").stdout)

    assert_equal(peers, threads_of(taken).slice(*peers.keys).transform_values { |thread| thread["peer"] })
  end

  def test_an_event_loop_with_one_socket_has_its_peer
    skip "this test needs nio4r" if Gem::Specification.find_all_by_name("nio4r").empty?
    target = start(RbConfig.ruby, "-rnio", "-rsocket", "-e", <<~RUBY)
      server = TCPServer.new("127.0.0.1", 0)
      selector = NIO::Selector.new(:epoll)
      selector.register(TCPSocket.new("127.0.0.1", server.addr[1]), :r)
      $stdout.syswrite("\#{server.addr[1]}\n")
      selector.select
    RUBY
    port = target.next_report

    assert_equal "127.0.0.1:#{port}", threads_of(snapshot_at_rest(target.pid, "main"))["main"]["peer"]
  end
end
