require_relative "database"

class ReportJob
  def perform(year)
    Database.query("SELECT sum(cents) FROM sales WHERE year = #{year}")
  end
end
