# Prints each of trainops' folders in $0 that this user can neither write to nor make.
for name in runs inputs latest current promotions; do
  if [ -e "$0/$name" ]; then test -w "$0/$name"; else test -w "$0"; fi || echo "$0/$name"
done
