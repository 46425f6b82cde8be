require_relative "helper"
require_relative "support/rails_app"
require_relative "support/timing"

class EndpointTest < EndToEndTest
  include Timing

  def test_each_action_and_job_gets_its_own_cpu
    need_gems "railties", "activejob", "sidekiq"
    profile, recorder = record("--rate", 1999, "--", RbConfig.ruby, fixture("rails/endpoints.rb"))
    seconds = recorder.next_report
    working = profile.samples.through("Object#work")

    seconds.each_with_index do |(endpoint, share), n|
      samples = working.through("Object#step#{n}")
      assert_equal [endpoint], samples.label_values("endpoint").map(&:to_s)
      assert_share share / seconds.values.sum, samples, working, charged: seconds.values.sum
    end
  end

  # The stand-ins have the same `perform` methods on the stack as Resque and GoodJob.
  def test_a_queues_own_classes_do_not_hide_an_active_job
    need_gems "activejob"
    File.write(scratch("queues.rb"), <<~RUBY)
      require "logger"
      require "active_job"
      ActiveJob::Base.logger = Logger.new(File::NULL)
      def work = 2_000_000.times {}
      class MailJob < ActiveJob::Base; def perform = work; end
      class JobWrapper; def self.perform = MailJob.new.perform_now; end
      module Resque
        class Job; def perform = JobWrapper.perform; end
        class Worker; def perform = Job.new.perform; end
      end
      module GoodJob
        class Job; def perform = MailJob.new.perform_now; end
      end
      [Resque::Worker, GoodJob::Job].each { |runner| runner.new.perform }
    RUBY
    profile, = record("--rate", 999, "--", RbConfig.ruby, scratch("queues.rb"))

    %w[Resque::Worker#perform GoodJob::Job#perform].each do |runner|
      assert_equal ["MailJob#perform"], profile.samples.through(runner).through("Object#work").label_values("endpoint")
    end
  end

  def test_the_filter_finds_an_action_under_puma_with_its_template
    RailsApp.obstacle(self)&.then { |reason| skip reason }
    app = RailsApp.new(self)
    daemon = serve(app.master, rate: 999)
    app.workers.each { |pid| daemon.await(pid) }
    app.start_load(Patience::LIMIT)
    samples = daemon.profile("seconds=2&endpoint=PostsController%23index").samples

    assert_equal ["PostsController#index"], samples.label_values("endpoint")
    assert_equal ["puma"], samples.label_values("service")
    assert samples.through(/_index_html_erb\z/).any?, "no template in #{samples}"

    outside = daemon.profile("last=1m").samples.through(/#handle_request\z/).where { !_1.has?(/Metal[#.]dispatch\z/) }
    assert_equal [nil], outside.where { !_1.has?("(unknown)") }.label_values("endpoint")
  end

  private

  def need_gems(*names)
    missing = names.select { |name| Gem::Specification.find_all_by_name(name).empty? }
    skip "this needs the gems #{missing.join(", ")}" if missing.any?
  end
end
