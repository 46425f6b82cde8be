# Usage: zsh -f complete.zsh FUNCTIONS-DIRECTORY LINE
# Prints what a real zsh offers for Tab at the end of LINE. Completion runs only on a terminal.
zmodload zsh/zpty
zpty shell zsh -f
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -u -D; bindkey -e; LISTMAX=1000; stty rows 500 cols 200"
zpty -w shell 'offer() { zle list-choices; zle -R; kill -KILL $$ }; zle -N offer; bindkey "^I" offer'
zpty -w -n shell "$2"$'\t'
zpty -r shell
