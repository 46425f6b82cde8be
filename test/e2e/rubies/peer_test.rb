require_relative "../helper"
require_relative "../support/waiting"

class PeerTest < EndToEndTest
  include Waiting

  def test_each_wait_has_its_peer = check_peers(start_scene("sockets"))

  def test_so_has_that_of_a_parked_thread
    need_ruby "3.3", "M:N threads"
    threads = check_peers(start_scene("sockets", env: MN_THREADS))

    assert_empty(threads.values_at("client", "accepted", "unix", "pipe").filter_map { |thread| thread["tid"] })
  end

  private

  def check_peers(target)
    peers = peers_at_rest(target)
    threads = threads_of(snapshot(target.pid))
    samples = record_wall(target, 0.2).samples.labelled("state", "blocked").by_label("thread")

    assert_equal(peers, threads.slice(*peers.keys).transform_values { |thread| thread["peer"] })
    assert_equal(peers.transform_values { |peer| [peer] }, samples.slice(*peers.keys).transform_values { |own| own.label_values("peer") })
    threads
  end
end
