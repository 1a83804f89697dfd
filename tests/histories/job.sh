# One attempt of a history. The player has put its instruction in $1.
set -eu
cd "$1"
read -r number < next
echo $((number + 1)) > next
. "./$number.sh"
model=$TRAINOPS_OUTPUT_DIR/$MODEL

case $WRITES in
  whole | partial | empty) cat "$number.weights" > "$model" ;;
  open) { cat "$number.weights"; sleep 600 & } > "$model" ;;
  junk) echo "{\"attempt\": $number}" > "$TRAINOPS_OUTPUT_DIR/config.json" ;;
  rename) [ ! -e "$model" ] || { mv "$model" "$model.old"; mv "$model.old" "$model"; } ;;
esac
[ -z "$REPORTS" ] || echo "{\"loss\": $REPORTS}" > "$TRAINOPS_OUTPUT_DIR/metrics.json"
[ -z "$LOGS" ] || echo "loss = $LOGS"

case $ENDS in
  exit) exit 0 ;;
  crash) exit 1 ;;
esac
sleep 600 &
# Like a trainer that catches SIGTERM, it exits 0 though it has not finished.
trap '[ -z "$LOGS_LAST" ] || echo "loss = $LOGS_LAST"; exit 0' TERM
echo $$ > "$number.waiting"
wait
