# check-new-files runs only the Lint cops.
AllCops:
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false
