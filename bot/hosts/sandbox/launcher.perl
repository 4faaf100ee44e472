# Confines a command, runs it, and clears up after it. Needs no modules. Keep in step with launcher.python.
my ($numbers, $filter, $shell, $command, @hidden) = @ARGV;
my ($openat, $close, $prctl, $capget, $capset, $handled, $scoped) = map $_ + 0, split /,/, $numbers;
my ($tmp, $rules, %hidden, %above);
# A search of the process list must find neither this text nor the command's.
$0 = "sh";
sub fail { print STDERR "planbot-sandbox: $_[0]: $!\n"; exit 125 }
sub names { opendir(my $folder, "$_[0]/") or return; map "$_[0]/$_", grep !/\A\.\.?\z/, readdir $folder }
sub locate { my ($path, $flags) = @_; syscall($openat, -100, $path, 0x280000 | $flags, 0) }
sub grant {
    my $fd = locate($_[0], 0);
    return if $fd < 0;
    my $rule = pack "Ql", $_[1] & $handled, $fd;
    syscall(445, $rules, 1, $rule, 0);
    syscall($close, $fd);
}
sub hide {
    my $fd = locate($_[0], 0);
    return if $fd < 0;
    my $path = readlink "/proc/self/fd/$fd" or fail("/proc");
    $hidden{$path} = 1;
    my $up = $path;
    $above{$up} = 1 while $up =~ s,/[^/]*\z,,;
    $path;
}
# A hard link is another way in. Search outward until every name is found.
sub hide_links {
    my $up = shift;
    my ($device, $inode, undef, $count) = lstat $up;
    return unless -f _ && $count > 1;
    while ($up =~ s,/[^/]*\z,,) {
        local $/ = "\0";
        open(my $find, "-|", "/bin/sh", "-c", q(find "$0" -xdev -inum $1 -print0 2>/dev/null), "$up/", $inode) or fail("find");
        my @found = grep { chomp; (lstat)[0] == $device } <$find>;
        hide($_) for @found;
        last if @found >= $count;
    }
}
sub confine {
    my $attributes = pack "QQQ", $handled, 0, $scoped;
    ($rules = syscall(444, $attributes, 24, 0)) >= 0 or fail("Landlock");
    hide_links($_) for map { $_, names($_) } map hide($_), @hidden;
    hide("/dev");
    # Landlock can only grant, so grant reading to everything beside the way to a hidden path.
    for my $folder (keys %above) {
        next if grep { index("$folder/", "$_/") == 0 } keys %hidden;
        $hidden{$_} || $above{$_} || -l or grant($_, 4) for names($folder);
    }
    grant("/dev/$_", 4) for qw(zero random urandom kmsg);
    $above{"/dev/shm"} or grant("/dev/shm", 4);
    grant("/dev/null", 0x4006);
    grant($tmp, ~0x840) if $tmp;
    my ($header, $sets) = (pack("Ll", 0x20080522, 0), "\0" x 24);
    syscall($capget, $header, $sets) == 0 or fail("capget");
    my $kept = (unpack "LL", $sets)[1] & 4;
    $sets = pack "L6", $kept, $kept, 0, 0, 0, 0;
    syscall($capset, $header, $sets) == 0 or fail("capset");
    syscall($prctl, 38, 1, 0, 0, 0) == 0 or fail("no_new_privs");
    syscall(446, $rules, 0) == 0 or fail("Landlock");
    my $code = pack "H*", $filter;
    my $program = pack "Sx6P", length($code) / 8, $code;
    syscall($prctl, 22, 2, $program, 0, 0) == 0 or fail("seccomp");
}
for ($ENV{TMPDIR} || "/tmp", "/tmp", "/dev/shm") {
    my $path = sprintf "%s/planbot-%d-%08x", $_, $$, rand 2**32;
    $tmp = $ENV{TMPDIR} = $path, last if mkdir $path, 0700;
}
# Orphans come to this process, which ends them.
syscall($prctl, 36, 1, 0, 0, 0);
my $child = fork // fail("fork");
if (!$child) {
    confine();
    $ENV{_pb} = $command;
    exec $shell, "-c", 'eval "unset _pb;$_pb"' or fail($shell);
}
close STDIN;
$SIG{$_} = sub { kill 9, $child } for qw(TERM HUP INT);
waitpid $child, 0;
my $status = $?;
$SIG{$_} = "IGNORE" for qw(TERM HUP INT);
while (open my $list, "<", "/proc/self/task/$$/children") {
    kill 9, split " ", <$list> or last;
    wait;
}
!$tmp or rmdir $tmp or system "/bin/sh", "-c", q(exec 2>/dev/null; rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }), $tmp;
exit($status & 127 ? 128 + ($status & 127) : $status >> 8);
