# Builds the base image, which every host starts from, by unpacking packages: no chroot, no mounts.
# shellcheck shell=bash
: "${here:?}" "${cache:?}" "${root:?}"

packages=(base-files base-passwd bash dash coreutils util-linux mount grep sed findutils diffutils
  libc-bin procps kmod busybox-static pciutils pci.ids driverctl linux-image-amd64 qemu-system-x86
  libvirt-daemon libvirt-clients libvirt-daemon-driver-qemu libvirt-daemon-driver-xen
  xen-hypervisor-4.17-amd64 xen-utils-4.17 jq tmux ncurses-base bsdutils apparmor)

# recipe prints a digest of the scripts that the image is made from.
recipe() { cat "$here"/{image.sh,boot.init,guest.init} | sha256sum; }

# unpack DIR PACKAGE... adds the files of the packages, and of all that they depend on, to DIR.
unpack() {
  local deb
  mkdir -p "$cache/debs/partial"
  : >"$cache/status"
  apt-get -qq -y --download-only --no-install-recommends -o Dir::State::status="$cache/status" \
    -o Dir::Cache::archives="$cache/debs" -o APT::Sandbox::User=root install "${@:2}"
  for deb in "$cache"/debs/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$1"
  done
  rm -rf "$cache/debs"
}

# initramfs NAME MODULE... packs busybox, the modules and NAME.init.
initramfs() {
  local name=$1 dir=$cache/$1.tree kernel
  shift
  kernel=$(ls "$root/lib/modules")
  mkdir -p "$dir"/{bin,mods,proc,sys,dev,new}
  cp "$root/bin/busybox" "$dir/bin/"
  install -m755 "$here/$name.init" "$dir/init"
  for module; do modprobe -d "$root" -S "$kernel" --show-depends "$module"; done |
    awk '/^insmod/ && !seen[$2]++ { print $2 }' |
    while read -r file; do cp "$file" "$dir/mods/" && basename "$file"; done >"$dir/mods/order"
  (cd "$dir" && find . | cpio -o -H newc --quiet) >"$cache/$name.cpio"
}

build_image() {
  if ! type qemu-system-x86_64 cpio depmod mke2fs >/dev/null 2>&1; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends qemu-system-x86 cpio kmod e2fsprogs
  fi
  rm -rf "$root" "$cache"/*.tree "$cache"/{root.img,recipe}
  mkdir -p "$root"/usr/{bin,sbin,lib,lib64}
  for dir in bin sbin lib lib64; do ln -s "usr/$dir" "$root/$dir"; done
  unpack "$root" "${packages[@]}"
  depmod -b "$root" "$(ls "$root/lib/modules")"

  # What the packages' own install scripts would have done.
  cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
  cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
  echo 'libvirt-qemu:x:64055:64055::/var/lib/libvirt:/usr/sbin/nologin' >>"$root/etc/passwd"
  printf 'libvirt-qemu:x:64055:\nkvm:x:104:\n' >>"$root/etc/group"
  rm -rf "$root"/var/{run,lock}
  ln -s /run "$root/var/run"
  ln -s /run/lock "$root/var/lock"
  ln -s busybox "$root/usr/bin/awk"
  mkdir -p "$root"/{job,out,mnt,etc/libvirt,etc/xen,var/log/{xen,libvirt},var/lib/{xen,xenstored}}
  echo 0123456789abcdef0123456789abcdef >"$root/etc/machine-id"
  printf '%s\n' 'user="root"' 'group="root"' 'security_driver="none"' 'cgroup_controllers=[]' \
    'namespaces=[]' 'stdio_handler="file"' >"$root/etc/libvirt/qemu.conf"

  # libvirt's AppArmor profile, without the services of its package. Only the job that loads it is confined.
  (cd "$cache" && apt-get -qq -o APT::Sandbox::User=root download libvirt-daemon-system)
  dpkg-deb --fsys-tarfile "$cache"/libvirt-daemon-system_*.deb | tar -x -C "$root" ./etc/apparmor.d/usr.sbin.libvirtd
  rm "$cache"/libvirt-daemon-system_*.deb
  install -Dm644 /dev/null "$root/etc/apparmor.d/local/usr.sbin.libvirtd"

  # libvirt's Xen driver will not start unless a CPU model matches, and the emulated CPU lacks VME.
  sed -i "/name='vme'/d" "$root/usr/share/libvirt/cpu_map/x86_486.xml"

  initramfs boot crc32c_generic ext4 virtio_pci virtio_blk
  initramfs guest xen-pcifront
  cp "$cache/guest.cpio" "$root/boot/guest.cpio"
  ln "$root"/boot/vmlinuz-* "$root/boot/vmlinuz"
  # The host's first process comes in with the job, so that a change to it needs no new image.
  printf '%s\n' '#!/bin/sh' '/usr/bin/tar -xf /dev/vdb -C /job' 'exec /job/lab.init' >"$root/labinit"
  chmod 755 "$root/labinit"
  zcat "$root/boot/xen-4.17-amd64.gz" >"$cache/xen.elf"
  mke2fs -q -t ext4 -d "$root" "$cache/root.new" 2G >/dev/null
  mv "$cache/root.new" "$cache/root.img"
  recipe >"$cache/recipe"
}
