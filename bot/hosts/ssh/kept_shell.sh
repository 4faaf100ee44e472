# What a shell is told once, if it is to stay for more scripts.
# A new session would read the login shell's start-up files again, so this one serves only while they are as they were.

# Descriptor 9 holds the time at which the shell began.
command exec 9<<END
.
END

_list_files() {
  _files=
  for _file in ~/.bashrc ~/.bashrc.d ~/.bash_profile ~/.profile ~/.zshenv ~/.cshrc ~/.tcshrc ~/.ssh/environment \
    ~/.config/fish/config.fish ~/.config/fish/conf.d /etc/bash.bashrc /etc/bashrc /etc/profile /etc/profile.d \
    /etc/environment /etc/zshenv /etc/zsh/zshenv /etc/csh.cshrc /etc/fish/config.fish /etc/passwd \
    ~/.bashrc.d/* ~/.bash_aliases ~/.config/fish/conf.d/* /etc/profile.d/*; do
    [ -e "$_file" ] || continue
    [ /dev/fd/9 -nt "$_file" ] || return
    _files=$_files$_file
  done
}

_list_files; _first_files=$_files
_up_to_date() { _list_files && [ "$_files" = "$_first_files" ]; }
