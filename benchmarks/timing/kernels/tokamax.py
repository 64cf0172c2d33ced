"""tokamax's kernels, imported from its git history, since the kernels change between rows."""

import dataclasses
import importlib
import io
import subprocess
import sys
import tarfile
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing.program import Accounts, Program, array, parse_array, size_of
from benchmarks.timing.recording import CACHE
from benchmarks.timing.rows import Row, contracted_dimension

# For the rows that measured a copy of a kernel, in another repository.
_COPIED_KERNELS_COMMIT = "783ea95704"
_LANES = 128
_SEQUENCE_MINOR = 2
_DEFAULT = (jax.lax.Precision.DEFAULT, jax.lax.Precision.DEFAULT)

_clone: Path | None = None


def use_clone(path: Path | None) -> None:
    global _clone
    _clone = path


def _module(commit: str, name: str) -> Any:
    """`tokamax._src.ops.<name>` as of `commit`. The package's own `__init__` is left out."""
    tree = CACHE / "tokamax" / commit
    if not tree.exists():
        if _clone is None:
            raise FileNotFoundError("give --tokamax a clone of https://github.com/openxla/tokamax")
        command = ["git", "-C", str(_clone), "archive", commit, "tokamax/_src"]
        archive = subprocess.run(command, capture_output=True, check=False)
        if archive.returncode != 0:
            raise FileNotFoundError(f"{_clone} lacks {commit}: {archive.stderr.decode()}")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(tree, filter="data")
    folders = [str(tree / "tokamax")]
    if getattr(sys.modules.get("tokamax"), "__path__", None) != folders:
        for loaded in [key for key in sys.modules if key.partition(".")[0] == "tokamax"]:
            del sys.modules[loaded]
        sys.modules["tokamax"] = package = types.ModuleType("tokamax")
        package.__path__ = folders
        # It imports a profiler that only its own benchmarks use.
        sys.modules.setdefault("xprof.cli.tools", mock.Mock())
        # Its checks of types at run time need a typeguard of their day.
        vars(importlib.import_module("tokamax._src.jaxtyping"))["jaxtyped"] = lambda function: (
            function
        )
    return importlib.import_module(f"tokamax._src.ops.{name}")


def _attention_options(base: Any, args: dict[str, Any]) -> dict[str, Any]:
    absent = ("bias", "logits_soft_cap", "dropout_mask", "paging_info", "q_indices", "k_indices")
    return {
        **dict.fromkeys(absent),
        "precision": (jax.lax.DotAlgorithmPreset.BF16_BF16_F32,) * 2,
        "logits_dtype": jnp.dtype(jnp.float32),
        "logits_scale": args["logits_scale"],
        "mask": base.Mask(**args["mask"]),
        "dropout_rate": 0.0,
        "normalize_output": True,
        "return_residuals": args["return_residuals"],
    }


def _scores(q: Any, k: Any, causal: bool) -> float:
    batch, length, heads, _ = q.shape
    return float(batch * heads * length * k.shape[1] * (0.5 if causal else 1))


def _attention(row: Row) -> Program:
    args, config = row.config["args"], row.config["config"]
    module = _module(row.commit, "attention.pallas_mosaic_tpu")
    options = _attention_options(module.base, args)
    q, k, v = (parse_array(args[name]) for name in "qkv")
    out = array("bf16", *q.shape[:-1], v.shape[-1])

    def attend(*qkv: Any) -> Any:
        op = module.PallasMosaicTpuFlashAttention()
        return op._fwd(*qkv, config=module.Config(**config), **options)

    flops = 2 * _scores(q, k, args["mask"]["is_causal"]) * (q.shape[-1] + v.shape[-1])
    return Program(attend, (q, k, v), Accounts(flops, size_of(q, k, v, out)))


def _attention_backward(row: Row) -> Program:
    args, config = row.config["args"], row.config["config"]
    module = _module(row.commit, "attention.pallas_mosaic_tpu_vjp")
    options = _attention_options(module.base, args)
    residuals = tuple(map(parse_array, args["residuals"]))
    out, dout, q, k, v = (parse_array(args[name]) for name in ("out", "dout", "q", "k", "v"))

    def gradients(*operands: Any) -> Any:
        op = module.PallasMosaicTpuFlashAttentionVjp()
        return tuple(op._fwd(*operands, config=module.Config(**config), **options)[0].values())

    flops = 2 * _scores(q, k, args["mask"]["is_causal"]) * (3 * q.shape[-1] + 2 * v.shape[-1])
    accounts = Accounts(flops, 2 * size_of(q, k, v, out))
    return Program(gradients, (residuals, out, dout, q, k, v), accounts)


def _splash(row: Row) -> Program:
    config = row.config
    package = "experimental.tpu.splash_attention.splash_attention"
    splash = _module(_COPIED_KERNELS_COMMIT, f"{package}_kernel")
    masks = _module(_COPIED_KERNELS_COMMIT, f"{package}_mask")
    length = config["s"]
    q, v = (array("bf16", config["b"], config["h"], length, config[d]) for d in ("d_qk", "d_v"))
    blocks = {key: value for key, value in config.items() if key.startswith("block")}

    def attend(*qkv: Any) -> Any:
        chosen = dataclasses.replace(splash.SplashConfig.get_default(), **blocks)
        mask = masks.CausalMask((length, length))
        return jax.vmap(splash.make_splash_mha_single_device(mask, config=chosen))(*qkv)

    flops = config["b"] * config["h"] * length**2 * (config["d_qk"] + config["d_v"])
    return Program(attend, (q, q, v), Accounts(flops, 2 * size_of(q, v)))


def _splash_alone(row: Row) -> Program:
    config = row.config
    if config["diag_grid"]:
        raise CannotRebuildError("it skips the diagonal as only a later commit does")
    package = "experimental.tpu.splash_attention.splash_attention"
    splash = _module(_COPIED_KERNELS_COMMIT, f"{package}_kernel")
    masks = _module(_COPIED_KERNELS_COMMIT, f"{package}_mask")
    length, depth = config["s"], config["d"]
    q, kv = (array("bf16", config[heads], length, depth) for heads in ("heads", "kv_heads"))
    chosen = splash.SplashConfig(
        **{key: value for key, value in config.items() if key.startswith(("block", "num", "use"))},
        **{
            f"{name}_layout": splash.QKVLayout(_SEQUENCE_MINOR if layout == "s" else 1)
            for name, layout in zip("qkv", config["layouts"], strict=True)
        },
    )

    def attend(*qkv: Any) -> Any:
        mask = masks.CausalMask((length, length))
        return splash.make_splash_mha_single_device(mask, config=chosen)(*qkv)

    flops = 2 * config["heads"] * length**2 * depth
    return Program(attend, (q, kv, kv), Accounts(flops, 2 * size_of(q, kv)))


def _cross_entropy(row: Row) -> Program:
    args, config = row.config["args"], row.config["config"]
    module = _module(row.commit, "linear_softmax_cross_entropy_loss.pallas_mosaic_tpu_kernel")
    x, labels, w = (parse_array(args[name]) for name in ("x", "labels", "w"))
    flops = 2 * x.shape[0] * w.shape[0] * w.shape[1]
    options = {**config, "reduction": args["reduction"]}
    if "dout" not in args:
        forward = module.linear_softmax_cross_entropy_loss_fwd_pallas_mosaic_tpu
        accounts = Accounts(flops, size_of(x, w))
        return Program(lambda *xs: forward(*xs, **options), (x, labels, w), accounts)
    backward = module.linear_softmax_cross_entropy_loss_bwd_pallas_mosaic_tpu
    gradients = size_of(x, array("f32", *w.shape))
    accounts = Accounts(3 * flops, size_of(x, w) + gradients)
    operands = (array("f32"), parse_array(args["residuals"][0]), x, labels, w)
    return Program(lambda *xs: backward(*xs, **options), operands, accounts)


def group_sizes(sizes: list[int] | dict[str, int]) -> Any:
    if isinstance(sizes, list):
        return np.array(sizes, np.int32)
    # As tokamax's `generate_group_sizes`.
    draws = np.random.default_rng(0).choice(sizes["num_groups"], sizes["total_size"])
    return np.bincount(draws, minlength=sizes["num_groups"]).astype(np.int32)


def _operand(text: str | dict[str, str]) -> tuple[Any, ...]:
    """An array, or quantized values and their scales."""
    parts = [text] if isinstance(text, str) else [text["qvalue"], text["scale"]]
    return tuple(map(parse_array, parts))


def _ragged_program(args: dict[str, Any], multiply: Callable[..., Any]) -> Program:
    lhs, rhs, sizes = _operand(args["lhs"]), _operand(args["rhs"]), group_sizes(args["group_sizes"])
    (m, k), contracted = lhs[0].shape, contracted_dimension(args)
    n = rhs[0].shape[1 if contracted != 1 else 2]
    out = array("bf16", len(sizes), k, n) if contracted == 0 else array("bf16", m, n)

    def program(*operands: Any) -> Any:
        # The residual is the result once more.
        return [multiply(*operands)] * (1 + args["return_residuals"])

    accounts = Accounts(2 * int(sizes.sum()) * k * n, size_of(lhs, rhs, out))
    return Program(program, (lhs, rhs, sizes), accounts)


def _ragged_dot(row: Row) -> Program:
    args, config = row.config["args"], row.config["config"]
    module = _module(row.commit, "ragged_dot.pallas_mosaic_tpu_kernel")
    contracted = contracted_dimension(args)
    options = {
        "precision": _DEFAULT,
        "out_dtype": jnp.bfloat16,
        "tiling": (config["tile_m"], config["tile_k"], config["tile_n"]),
        "input_buffer_count": config["input_buffer_count"],
    }

    def multiply(lhs_parts: Any, rhs_parts: Any, sizes: Any) -> Any:
        lhs, rhs = (module.QArray(*x) if len(x) > 1 else x[0] for x in (lhs_parts, rhs_parts))
        if contracted == 0:
            return module.tgmm(lhs.mT, rhs, sizes, **options)
        return module.gmm(lhs, rhs, sizes, transpose_rhs=contracted == 2, **options)

    return _ragged_program(args, multiply)


def _ragged_dot_v2(row: Row) -> Program:
    args = row.config["args"]
    module = _module(row.commit, "experimental.gmm_v2.gmm_v2")
    transposed = contracted_dimension(args) == 2

    def multiply(lhs: Any, rhs: Any, sizes: Any) -> Any:
        return module.gmm_v2(
            *lhs, *rhs, sizes, zero_initialize=False, maybe_quantize_lhs=False,
            transpose_rhs=transposed,
        )  # fmt: skip

    return _ragged_program(args, multiply)


def _even_ragged_dot_v2(row: Row) -> Program:
    module = _module(_COPIED_KERNELS_COMMIT, "experimental.gmm_v2.gmm_v2")
    m, k, n, groups = (row.config[key] for key in ("m", "k", "n", "groups"))
    lhs, rhs = array("bf16", m, k), array("bf16", groups, k, n)

    def multiply(*operands: Any) -> Any:
        return module.gmm_v2(*operands, preferred_element_type=jnp.float32)

    accounts = Accounts(2 * m * k * n, size_of(lhs, rhs, array("f32", m, n)))
    return Program(multiply, (lhs, rhs, np.full(groups, m // groups, np.int32)), accounts)


def _gather_operands(row: Row) -> tuple[Any, Any, int]:
    table, count = array(row.config["dtype"], *row.config["table"]), row.config["out_rows"]
    indices = np.random.default_rng(0).integers(table.shape[0], size=count, dtype=np.int32)
    return table, indices, size_of(table) // table.shape[0] * count


def _ragged_gather(row: Row) -> Program:
    version = "v2_" if row.kernel.endswith("v2") else ""
    module = _module(_COPIED_KERNELS_COMMIT, f"ragged_gather.pallas_mosaic_{version}tpu_kernel")
    table, indices, moved = _gather_operands(row)
    bounds = np.array([[0], [len(indices)]], np.int32)
    accounts = Accounts(hbm_bytes=2 * moved)
    return Program(module.ragged_gather_pallas, (table, indices, *bounds), accounts)


def _ragged_gather_reduce(row: Row) -> Program:
    module = _module(_COPIED_KERNELS_COMMIT, "ragged_gather_reduce.pallas_mosaic_tpu_kernel")
    table, indices, moved = _gather_operands(row)
    group = row.config["reduce_group_size"]
    operands = (table, indices, np.ones(len(indices), np.float32), np.ones(len(indices), bool))
    accounts = Accounts(hbm_bytes=moved + moved // group)
    return Program(lambda *xs: module.ragged_gather_reduce_pallas(*xs, group), operands, accounts)


def search_space(row: Row) -> list[dict[str, Any]]:
    """The configurations that tokamax chose the row's from, but for the choice of a scheduler."""
    args, chosen = row.config["args"], row.config["config"]
    module_name, op_name = _TUNED_OPS[row.kernel]
    module = _module(row.source_commit, module_name)
    arguments = {key: _operand(args[key])[0] for key in args.keys() & {*"qkxw", "lhs", "rhs"}}
    if "lhs" in args:
        kind = ("DRHS", "DEFAULT", "DLHS")[contracted_dimension(args)]
        arguments["ragged_dot_dimension_numbers"] = getattr(module, f"{kind}_RAGGED_DOT_DIM_NUMS")
    operands = (arguments.get("lhs"), arguments.get("rhs"))
    bound = types.SimpleNamespace(arguments=arguments, args=operands)
    space = []
    for config in getattr(module, op_name)._get_autotuning_configs(None, bound):
        values = {key: type(value)(getattr(config, key)) for key, value in chosen.items()}
        if row.tiles_swapped:
            values["tile_k"], values["tile_n"] = values["tile_n"], values["tile_k"]
        if values.get(_SCHEDULER) == chosen.get(_SCHEDULER) and _can_compile(args, values):
            space.append(values)
    return sorted(space, key=lambda values: list(values.values()))


def _can_compile(args: dict[str, Any], config: dict[str, Any]) -> bool:
    """The TPU's compiler refuses a window that is neither whole lanes nor the whole array."""
    whole = {size for key in args.keys() & {"lhs", "rhs"} for size in _operand(args[key])[0].shape}
    tiles = (config[key] for key in config.keys() & {"tile_k", "tile_n"})
    return all(tile % _LANES == 0 or tile in whole for tile in tiles)


_SCHEDULER = "use_experimental_scheduler"
_CROSS_ENTROPY = "linear_softmax_cross_entropy_loss"
_TUNED_OPS = {
    "flash_attention": ("attention.pallas_mosaic_tpu", "PallasMosaicTpuFlashAttention"),
    "flash_attention_vjp": ("attention.pallas_mosaic_tpu_vjp", "PallasMosaicTpuFlashAttentionVjp"),
    "ragged_dot": ("ragged_dot.pallas_mosaic_tpu", "PallasMosaicTpuRaggedDot"),
    _CROSS_ENTROPY: (
        f"{_CROSS_ENTROPY}.pallas_mosaic_tpu",
        "PallasMosaicTpuLinearSoftmaxCrossEntropyLoss",
    ),
    f"{_CROSS_ENTROPY}_vjp": (
        f"{_CROSS_ENTROPY}.pallas_mosaic_tpu",
        "PallasMosaicTpuLinearSoftmaxCrossEntropyLossVjp",
    ),
}

BUILDERS = {
    "flash_attention": _attention,
    "flash_attention_vjp": _attention_backward,
    "tokamax_splash_fwd": _splash,
    "tokamax_splash": _splash_alone,
    "linear_softmax_cross_entropy_loss": _cross_entropy,
    "linear_softmax_cross_entropy_loss_vjp": _cross_entropy,
    "ragged_dot": _ragged_dot,
    "v2_ragged_dot": _ragged_dot_v2,
    "gmm_v2": _even_ragged_dot_v2,
    "sc_ragged_gather": _ragged_gather,
    "sc_ragged_gather_maxtext": _ragged_gather,
    "sc_ragged_gather_v2": _ragged_gather,
    "sc_ragged_gather_reduce": _ragged_gather_reduce,
}
