#!/usr/bin/env bash
# Builds the guest in the folder $1, which holds planbot's wheel and locked.txt. image.py starts it as root, in mount
# and process namespaces of its own, so that no mount or process outlives it.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
cd "$1"
umask 022

packages=(busybox-static curl dbus iproute2 iptables kmod libpam-systemd nftables openssh-server procps python3
    python3-venv sudo systemd systemd-sysv)
mirror=${LAB_MIRROR:-http://deb.debian.org/debian}

inside() {
    chroot root env -i PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive "$@"
}

install_debian() {
    mkdir -p ../debs
    debootstrap --arch=amd64 --variant=minbase --cache-dir="$(readlink -f ../debs)" bookworm root "$mirror"
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin root/usr/sbin/policy-rc.d
    echo force-unsafe-io >root/etc/dpkg/dpkg.cfg.d/lab
    mount -t proc -o ro proc root/proc
    inside apt-get update
    inside apt-get install -y --no-install-recommends "${packages[@]}"
}

# Unpacked and not installed, which would bring udev and an initramfs that takes long to boot.
install_kernel() {
    package=$(inside apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
    inside sh -c "cd /tmp && apt-get download $package"
    dpkg-deb -x root/tmp/linux-image-*.deb kernel
    cp kernel/boot/vmlinuz-* vmlinuz
    cp -a kernel/lib/modules root/usr/lib/
    version=$(ls root/usr/lib/modules)
    inside depmod "$version"

    mkdir -p initrd/{bin,dev,modules,root}
    cp root/usr/bin/busybox initrd/bin/
    install "$here/init" initrd/init
    inside modprobe -S "$version" --show-depends -a virtio_pci virtio_blk virtio_net virtio_rng ext4 |
        awk '$1 == "insmod" && !seen[$2]++ { printf "%02d %s\n", ++count, $2 }' |
        while read -r order module; do cp "root$module" "initrd/modules/$order-${module##*/}"; done
    (cd initrd && find . | bin/busybox cpio -o -H newc) >initrd.cpio
}

# As docs/configuration.md has it.
install_planbot() {
    cp planbot-*.whl locked.txt root/tmp/
    cp "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" root/tmp/authorities.crt
    inside useradd --system --create-home --home-dir /var/lib/planbot --shell /bin/bash planbot
    inside python3 -m venv /opt/planbot
    inside PIP_CERT=/tmp/authorities.crt sh -c \
        '/opt/planbot/bin/pip install --no-cache-dir --timeout 180 -c /tmp/locked.txt /tmp/planbot-*.whl'
}

# Name, version, and what it does once it is installed.
make_package() {
    mkdir -p "package/$1-$2"/{DEBIAN,usr/bin}
    printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: Lab <lab@example.org>\nDescription: %s\n' \
        "$1" "$2" "Prints its version" >"package/$1-$2/DEBIAN/control"
    printf '#!/bin/sh\necho %s\n' "$2" | install /dev/stdin "package/$1-$2/usr/bin/$1"
    printf '#!/bin/sh\n%s\n' "$3" | install /dev/stdin "package/$1-$2/DEBIAN/postinst"
    dpkg-deb -Zgzip --build "package/$1-$2" "root/srv/apt/$1_$2.deb"
}

make_repository() {
    mkdir -p root/srv/apt
    make_package lab-tool 1.0 :
    make_package lab-core 1.0 :
    make_package lab-core 1.1 'touch /run/reboot-required'
    for deb in root/srv/apt/*.deb; do
        dpkg-deb -f "$deb"
        printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "${deb##*/}" "$(stat -c %s "$deb")" "$(sha256sum <"$deb" | cut -c-64)"
    done >root/srv/apt/Packages
    echo 'deb [trusted=yes] file:/srv/apt ./' >root/etc/apt/sources.list
    inside apt-get clean
    inside apt-get update
    inside apt-get install -y lab-core=1.0
}

configure() {
    cp -r --no-preserve=mode "$here/etc" root/
    chmod 440 root/etc/sudoers.d/deploy
    inside useradd --create-home --shell /bin/bash --groups systemd-journal deploy
    ssh-keygen -q -t ed25519 -N '' -C lab -f key
    for account in root:/root deploy:/home/deploy; do
        install -D -m 600 key.pub "root${account#*:}/.ssh/authorized_keys"
        inside chown -R "${account%:*}:" "${account#*:}/.ssh"
    done
    cp root/etc/ssh/ssh_host_ed25519_key.pub host_key.pub
    inside systemctl enable lab-network lab-console nftables ssh
    inside systemctl set-default multi-user.target
    # Without udev no terminal ever appears. The rest only costs time.
    inside systemctl mask getty.target serial-getty@ttyS0.service apt-daily.timer apt-daily-upgrade.timer \
        dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer systemd-pstore.service \
        modprobe@.service systemd-binfmt.service dev-hugepages.mount sys-kernel-debug.mount sys-kernel-tracing.mount
    inside systemd-machine-id-setup
    inside journalctl --update-catalog
    : >root/etc/resolv.conf
}

# What would otherwise show only after a slow boot.
verify() {
    mkdir -p root/run/sshd
    inside sshd -t
    inside sshd -t -f /etc/ssh/console_config
    inside visudo -c
    inside systemd-analyze verify --man=no lab-network.service lab-console.service ssh.service nftables.service
    inside modprobe -S "$version" --show-depends -a nf_tables nft_ct nft_compat nft_reject_inet >/dev/null
    inside /opt/planbot/bin/planbot --version
}

pack() {
    umount root/proc
    rm -rf root/usr/sbin/policy-rc.d root/tmp/* root/run/*
    mke2fs -q -t ext4 -E lazy_itable_init=0 -d root disk.raw 2G
}

install_debian
install_kernel
install_planbot
make_repository
configure
verify
pack
