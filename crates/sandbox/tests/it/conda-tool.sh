#!/bin/sh
# Plays the conda tool that it is named after: notes its arguments, and installs four empty programs.
# A file NAME.broken beside it makes it fail half way.
set -eu
PATH=/usr/bin:/bin
echo "${0##*/} $*" >>"${0%/*}/calls"
while [ $# -gt 0 ]; do
    case $1 in
    init) exit ;;
    --prefix) bin=$2/bin ;;
    --manifest-path) bin=${2%/*}/.pixi/envs/default/bin ;;
    esac
    shift
done
mkdir -p "$bin"
sleep 0.1
for program in etcd kube-apiserver kube-controller-manager kube-scheduler; do
    touch "$bin/$program"
    chmod +x "$bin/$program"
done
if [ -e "$0.broken" ]; then
    echo "no route to the channel" >&2
    exit 1
fi
