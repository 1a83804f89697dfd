"""The passes of a training, with v1's log lines."""

import math
import os
import shutil
import sys
import time
from typing import Any, Dict, Optional, Tuple

import paddle

from trainops_paddle_v1 import passes
from trainops_paddle_v1.batches import Batches
from trainops_paddle_v1.errors import Mistake
from trainops_paddle_v1.flags import Flags
from trainops_paddle_v1.loading import load_config
from trainops_paddle_v1.network import Network
from trainops_paddle_v1.reading import Reader

EVALUATOR = "classification_error_evaluator"
OPTIMIZER_FILE = ".optimizer"


def log(message: str) -> None:
    """Print a line in glog's format."""
    now = time.time()
    stamp = "{}.{:06d}".format(
        time.strftime("%m%d %H:%M:%S", time.localtime(now)), int(now % 1 * 1e6)
    )
    line = sys._getframe(1).f_lineno
    print("I{} {:5d} training.py:{}] {}".format(stamp, os.getpid(), line, message), flush=True)


class Totals:
    def __init__(self) -> None:
        self.samples, self.total, self.hits = 0, 0.0, 0.0

    def add(self, samples: int, total: float, hits: float) -> None:
        self.samples += samples
        self.total += total
        self.hits += hits

    @property
    def cost(self) -> float:
        return self.total / self.samples

    @property
    def accuracy(self) -> float:
        return self.hits / self.samples

    @property
    def evaluation(self) -> str:
        return "{}={:g}".format(EVALUATOR, 1 - self.accuracy)


class Trainer:
    def __init__(self, flags: Flags) -> None:
        self.flags = flags
        _choose_device(flags)
        paddle.seed(flags.seed or time.time_ns() % 2**31)
        model = load_config(flags.config, flags.config_args)
        settings = model.settings
        self.train = Batches(Reader(model, model.train, True), settings.batch_size)
        self.test = (
            Batches(Reader(model, model.test, False), settings.batch_size) if model.test else None
        )
        self.network = Network(model.cost)
        self.optimizer = getattr(paddle.optimizer, settings.optimizer.name)(
            settings.learning_rate,
            parameters=list(self.network.parameters.values()),
            weight_decay=paddle.regularizer.L2Decay(settings.l2) if settings.l2 else None,
            # As in v1: each element by itself, and before the L2 term is added.
            grad_clip=paddle.nn.ClipGradByValue(settings.clip) if settings.clip else None,
            **settings.optimizer.options,
        )
        self.step = 0

    def run(self) -> Tuple[str, Dict[str, float]]:
        """Train, and return the last pass's folder and the metrics."""
        flags, first = self.flags, self._restore()
        tested = self._test() if first >= flags.num_passes else None
        for number in range(first, flags.num_passes):
            trained = self.train_pass(number)
            tested = self._test()
            if number % flags.saving_period == 0 or number + 1 == flags.num_passes:
                self._save(number)
            accuracy = ", accuracy = {:g}".format(tested.accuracy) if tested else ""
            print("trainops: step = {}, loss = {:g}{}".format(self.step, trained.cost, accuracy))
        last = max(first, flags.num_passes) - 1
        metrics: Dict[str, float] = {"passes": last + 1}
        if tested:
            metrics.update({"accuracy": tested.accuracy, "cost": tested.cost})
            metrics[EVALUATOR] = 1 - tested.accuracy
        return passes.folder_of(flags.save_dir, last), metrics

    def train_pass(self, number: int) -> Totals:
        flags, whole, current, count = self.flags, Totals(), Totals(), 0
        for count, batch in enumerate(self.train.of_pass(number), 1):
            cost, hits = self.network.cost_and_hits(batch)
            cost.backward()
            figures = len(batch[self.network.label.name]), float(cost), hits
            self.step += 1
            if not math.isfinite(figures[1]):
                print("\ntrainops: step = {}, loss = nan".format(self.step))
                raise Mistake("the cost is not finite", "Lower learning_rate.", (flags.config, 0))
            if (
                flags.show_parameter_stats_period
                and self.step % flags.show_parameter_stats_period == 0
            ):
                self._show_parameters()
            self.optimizer.step()
            self.optimizer.clear_grad()
            whole.add(*figures)
            current.add(*figures)
            if count % flags.log_period == 0:
                costs = "AvgCost={:g} CurrentCost={:g}".format(whole.cost, current.cost)
                rates = "Eval: {}  CurrentEval: {}".format(whole.evaluation, current.evaluation)
                log(" Batch={} samples={} {} {}".format(count, whole.samples, costs, rates))
                print("trainops: step = {}, loss = {:g}".format(self.step, current.cost))
                current = Totals()
            elif flags.dot_period and count % flags.dot_period == 0:
                sys.stdout.write(".")
            if flags.test_period and count % flags.test_period == 0:
                self._test()
        figures_of_pass = (number, count, whole.samples, whole.cost, whole.evaluation)
        log(" Pass={} Batch={} samples={} AvgCost={:g} Eval: {}".format(*figures_of_pass))
        return whole

    def _test(self) -> Optional[Totals]:
        if self.test is None:
            return None
        totals = Totals()
        with paddle.no_grad():
            for batch in self.test.of_pass(0):
                cost, hits = self.network.cost_and_hits(batch)
                totals.add(len(batch[self.network.label.name]), float(cost), hits)
        log(
            " Test samples={} cost={:g} Eval: {}".format(
                totals.samples, totals.cost, totals.evaluation
            )
        )
        return totals

    def _show_parameters(self) -> None:
        for name, each in self.network.parameters.items():
            sizes = (paddle.abs(each.detach()), paddle.abs(each.grad))
            figures = [float(figure) for size in sizes for figure in (size.mean(), size.max())]
            form = "{} avg_abs_val={:g} max_val={:g} avg_abs_grad={:g} max_grad={:g}"
            log(form.format(name, *figures))

    def _save(self, number: int) -> None:
        """Save a pass. The optimizer's state goes beside the pass folders, as v1 had none."""
        folder = passes.folder_of(self.flags.save_dir, number)
        log("Saving parameters to " + folder)
        self.network.save(folder, self.flags.config)
        state = {"pass": number, "step": self.step, "optimizer": self.optimizer.state_dict()}
        path = os.path.join(self.flags.save_dir, OPTIMIZER_FILE)
        paddle.save(state, path + ".tmp")
        os.replace(path + ".tmp", path)
        for older in passes.finished(self.flags.save_dir) if self.flags.save_only_one else ():
            if older < number:
                shutil.rmtree(passes.folder_of(self.flags.save_dir, older))

    def _restore(self) -> int:
        """Load saved weights and return the next pass. The run's own passes win over flags."""
        flags = self.flags
        if flags.start_pass >= flags.num_passes:
            raise Mistake("start_pass leaves no pass to train", "Raise num_passes.", ("", 0))
        last = max(passes.finished(flags.save_dir), default=-1)
        first = max(last + 1, flags.start_pass)
        folder = passes.folder_of(flags.save_dir, first - 1)
        if flags.init_model_path and last < flags.start_pass:
            folder = flags.init_model_path
        elif not first:
            return 0
        log("Loading parameters from " + folder)
        self.network.load(folder)
        path = os.path.join(flags.save_dir, OPTIMIZER_FILE)
        state: Dict[str, Any] = paddle.load(path) if os.path.exists(path) else {}
        self.step = int(state.get("step", 0))
        if state.get("pass") == first - 1 and folder != flags.init_model_path:
            self.optimizer.set_state_dict(state["optimizer"])
        return first


def _choose_device(flags: Flags) -> None:
    has_gpu = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0
    if flags.use_gpu and not has_gpu:
        remedy = "Pass --use_gpu=false, or ask for a gpu and require paddlepaddle-gpu."
        raise Mistake("use_gpu is true, and this Paddle sees no GPU", remedy, ("", 0))
    gpu = "gpu:{}".format(flags.gpu_id)
    paddle.set_device(gpu if has_gpu and flags.use_gpu is not False else "cpu")
    paddle.base.core.set_num_threads(min(flags.trainer_count, len(os.sched_getaffinity(0))))
