# Runs `rbloupe doctor` and reads its report.
module Doctor
  Finding = Struct.new(:verdict, :text)

  # Returns the host's findings and the process's, each by topic.
  def doctor(*args, status:, command: [Harness::RBLOUPE])
    child = finish(*command, "doctor", *args)
    assert_equal status, child.status.exitstatus, -> { "#{child.stdout}from #{child}" }
    child.stdout.split(/^Process \d+$/).map do |section|
      section.scan(/^  (ok|warn|FAIL) +(.{14}) (.*)$/)
             .to_h { |verdict, topic, text| [topic.strip, Finding.new(verdict, text)] }
    end
  end

  def assert_finding(verdict, pattern, finding)
    assert_equal verdict, finding&.verdict, finding.inspect
    assert_match pattern, finding.text
  end
end
