require "find"

# The JavaScript, Python, Ruby and shell files under the current directory that exempt.txt does not name.
# It does not ask git, so that a tarball gets the same answer as a clone.
module NewFiles
  EXEMPT = File.readlines("#{__dir__}/exempt.txt", chomp: true).grep_v(/\A#/).freeze

  NAMES = {
    javascript: /\.[cm]?js\z/,
    python: /\.py\z/,
    ruby: /\.(rb|ru|rake|gemspec)\z|\A(Gemfile|Rakefile)\z/,
    shell: /\.(sh|bash)\z/
  }.freeze
  FIRST_LINES = {
    javascript: /\A#!.*\bnode\b/,
    python: /\A#!.*\bpython/,
    ruby: /\A#!.*\bruby/,
    shell: /\A#!.*\b(ba|da|a|k)?sh\b|\A# shellcheck shell=/
  }.freeze

  def self.written_in(language) = (files - EXEMPT).select { |path| language_of(path) == language }

  def self.language_of(path)
    first_line = File.open(path, "rb") { |file| file.gets(200) }
    NAMES.keys.find { |language| NAMES[language].match?(File.basename(path)) } ||
      FIRST_LINES.keys.find { |language| FIRST_LINES[language].match?(first_line) }
  end

  # Builds and caches hold other people's scripts, and the user may have put them inside the tree.
  def self.files
    skipped = [".git", "build", *ENV.values_at("BUILD", "CACHE").compact].map { |path| File.expand_path(path) }
    Find.find(".").filter_map do |path|
      Find.prune if skipped.include?(File.expand_path(path)) || File.basename(path) == "node_modules"
      path.delete_prefix("./") if File.lstat(path).file?
    end
  end
end
