require "fileutils"
require "securerandom"

# The overlay that docs/kubernetes.md shows, laid out as a reader would lay it out.
class Overlay
  attr_reader :path, :token

  def initialize(harness)
    @path = harness.scratch("overlay")
    @token = SecureRandom.hex(32)
    FileUtils.mkdir([path, harness.scratch("rbloupe")])
    FileUtils.cp_r("#{Harness::ROOT}/deploy", harness.scratch("rbloupe"))
    File.write("#{path}/token", "#{token}\n")
    File.write("#{path}/kustomization.yaml", File.read("#{Harness::ROOT}/docs/kubernetes.md")[/^```yaml\n(.*?)^```/m, 1])
  end
end
