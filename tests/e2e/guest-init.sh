#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process. It serves jobs over a virtio port: see Guest in guest.py.

/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tracefs tracefs /sys/kernel/tracing
mount -t debugfs debugfs /sys/kernel/debug
for module in /modules/*.ko; do
	insmod "$module"
done

# The port's number differs between kernels, and it appears a moment after its driver.
until port=$(ls /dev/vport* 2>/dev/null); do
	usleep 10000
done
exec <>"$port" >&0

echo ready
while read -r size; do
	head -c "$size" | tar -xC /
	sh /job/script </dev/null >/job/out 2>/job/err
	echo "$? $(stat -c %s /job/out /job/err | xargs)" >/job/head
	cat /job/head /job/out /job/err
	rm -r /job
done
reboot -f
