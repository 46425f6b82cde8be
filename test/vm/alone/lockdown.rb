require_relative "../guest"
require_relative "../../builds/support/doctor"

# Lockdown can be raised but never lowered, so this takes a guest of its own.
class LockdownTest < GuestTest
  include Doctor

  CAUSE = /lockdown.*confidentiality.*lockdown=integrity/

  def test_integrity_is_no_obstacle_and_confidentiality_is_named
    target = start_target("busy.rb")
    lock_down("integrity")
    daemon = serve(target, rate: 49)
    assert_busy_in "Acme::Billing::Invoice#total", daemon.profile("seconds=2").samples

    lock_down("confidentiality")
    assert_match CAUSE, daemon.get("/profile?type=wall&seconds=1").body
    assert_finding "FAIL", CAUSE, doctor(status: 1).first["BPF"]
    [%w[serve --listen 127.0.0.1:0], %w[record --duration 1]].each do |command|
      child = finish(RBLOUPE, *command, "--pid", target.pid)
      assert_exit 1, child
      assert_match CAUSE, child.stderr
    end
  end

  private

  # rbloupe is left without securityfs, as in a container.
  def lock_down(level)
    finish!("unshare", "--mount", "sh", "-c",
            "mount -t securityfs none /sys/kernel/security && echo #{level} >/sys/kernel/security/lockdown")
  end
end
