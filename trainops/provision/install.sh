#!/bin/sh
# Installs trainops from the bundle that holds this file. It needs no Python and no network.
set -eu

fail() {
    printf '%s\n  %s\n' "$1" "$2" >&2
    exit 2
}

case ${1-} in
    -*) fail "Usage: sh install.sh [FOLDER]" "The default is ~/.local/share/trainops." ;;
esac
bundle=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
prefix=${1:-$HOME/.local/share/trainops}
again='Run `trainops bundle --job JOB` where there is internet, and copy the whole folder again.'

case $(uname -s)-$(uname -m) in
    Linux-x86_64) platform=linux-64 ;;
    Linux-aarch64) platform=linux-aarch64 ;;
    *) fail "this machine: is $(uname -sm)" "Use Linux, on x86_64 or aarch64." ;;
esac
for tool in sha256sum:coreutils sed:sed tar:tar; do
    command -v "${tool%:*}" >/dev/null ||
        fail "this machine: has no ${tool%:*}" "Install the package ${tool#*:}."
done

# A value of a file's entry in index.json, which has one key to a line.
indexed() {
    sed -n "\\|^    \"$1\": {|,/^    }/s/^ *\"$2\": \"\\([^\"]*\\)\".*/\\1/p" "$bundle/index.json"
}

[ -f "$bundle/index.json" ] || fail "$bundle: holds no bundle" "$again"
for file in install.sh toolkit/trainops.whl "toolkit/$platform/micromamba" \
    "toolkit/$platform/python.tar"; do
    expected=$(indexed "$file" sha256)
    [ -n "$expected" ] || fail "$bundle: lacks $file" "$again"
    [ -f "$bundle/$file" ] || fail "$bundle/$file: is missing from the bundle" "$again"
    found=$(sha256sum <"$bundle/$file")
    [ "${found%% *}" = "$expected" ] || fail "$bundle/$file: does not match its checksum" "$again"
done

# Only a folder that this script made is ever emptied.
if [ ! -e "$prefix/.trainops-install" ] && [ -n "$(ls -A -- "$prefix" 2>/dev/null)" ]; then
    fail "$prefix: holds other files" "Name a new or empty folder: sh install.sh FOLDER"
fi
{ mkdir -p -- "$prefix" && touch -- "$prefix/.trainops-install"; } 2>/dev/null ||
    fail "$prefix: cannot be written" "Name a folder of your own: sh install.sh FOLDER"
prefix=$(CDPATH='' cd -- "$prefix" && pwd)
python=$prefix/python/bin/python
work=$prefix/unpacking
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP
rm -rf "$work" "${prefix:?}/bin" "$prefix/python"
mkdir "$work" "$prefix/bin"

# With none of the user's settings, which could name a mirror or another Python.
step() {
    env -i PATH="$PATH" HOME="$work" TMPDIR="$work" "$@" >"$work/log" 2>&1 || {
        tail -n 20 "$work/log" >&2
        fail "$prefix: installing failed" "Fix the error above. Running this again is safe."
    }
}

echo "Installing trainops in $prefix"
step tar -xf "$bundle/toolkit/$platform/python.tar" -C "$work"
step cp "$bundle/toolkit/trainops.whl" "$work/wheels/$(indexed toolkit/trainops.whl name)"
# A copy, since the bundle's drive may keep no modes.
step cp "$bundle/toolkit/$platform/micromamba" "$work/micromamba"
chmod +x "$work/micromamba"
cd "$work"
step ./micromamba create --yes --offline --no-rc --root-prefix "$work/mamba" \
    --prefix "$prefix/python" conda/*/*
step "$python" -m zipfile -e wheels/uv-*.whl uv
chmod +x uv/*.data/scripts/uv
step uv/*.data/scripts/uv pip install --offline --no-config --no-index --no-deps \
    --cache-dir "$work/cache" --python "$python" wheels/*.whl

# This Python would otherwise trust only its own list, and no CA of the site's.
for store in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
    [ ! -f "$store" ] || ln -sf "$store" "$prefix/python/ssl/cert.pem"
done
step "$prefix/python/bin/trainops" --list
for program in trainops ansible-playbook ansible-vault; do
    ln -s "../python/bin/$program" "$prefix/bin/$program"
done
printf 'Done. Put it on your PATH: export PATH="%s/bin:$PATH"\n' "$prefix"
