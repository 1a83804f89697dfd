# Prints those of trainops' folders in $0, or of their entries, that this user cannot write or make.
cd / || exit
for name in runs inputs latest current promotions; do
  if [ -e "$0/$name" ]; then
    find "$0/$name" -maxdepth 1 ! -type l ! -writable -prune -print
  elif [ ! -w "$0" ]; then
    echo "$0/$name"
  fi
done
