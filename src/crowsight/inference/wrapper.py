"""What `Model` does around its network, written in ONNX's text syntax so that an export needs nothing else."""

import onnx

from crowsight.core.card import Bands, ModelCard, Resize
from crowsight.images.pixels import PAD_VALUE
from crowsight.inference.fast_path import FastPath

NETWORK = "network/"
"""The prefix of the bare network's nodes and values."""


def wrapper_model(card: ModelCard, fast_path: FastPath, network: onnx.ModelProto) -> onnx.ModelProto:
    """Surround a network whose names begin with `NETWORK`. `min_score` is an optional input."""
    source = f"{'float' if card.bands.low else 'uint8'}[height, width, {card.bands.count}] image"
    before = _channels(card.bands) + _scale(card.resize) + _pad(card.resize, fast_path.size_divisor)
    after = _clip() + _rank(fast_path.nms_iou, len(card.names))
    graph = onnx.parser.parse_graph(f"""
        crowsight ({source}, float min_score = {{{card.score_threshold:e}}})
            => (float[count, 4] boxes, float[count] scores, int64[count] labels)
        <int64[1] i0 = {{0}}, int64[1] i1 = {{1}}, int64[1] i2 = {{2}}, int64[1] i4 = {{4}}, float f0 = {{0.0}}>
        {{ {before} {after} }}""")
    nodes = list(graph.node)
    middle = next(index for index, node in enumerate(nodes) if f"{NETWORK}rows" in node.input)
    for index, node in enumerate(network.graph.node):
        node.name = f"{NETWORK}{index}"
    whole = onnx.helper.make_graph(
        [*nodes[:middle], *network.graph.node, *nodes[middle:]],
        graph.name,
        graph.input,
        graph.output,
        [*graph.initializer, *network.graph.initializer],
        value_info=[*network.graph.input, *network.graph.output],
    )
    return onnx.helper.make_model(
        whole, producer_name="crowsight", ir_version=network.ir_version, opset_imports=network.opset_import
    )


def _constant(name: str, kind: str, *values: float) -> str:
    text = ", ".join(f"{value:.17e}" if kind in ("float", "double") else str(value) for value in values)
    return f"{name} = Constant <value = {kind}[{len(values)}] {{{text}}}> ()\n"


def _channels(bands: Bands) -> str:
    """From `image` to `channels`, uint8."""
    if bands.order == tuple(range(1, bands.count + 1)) and not bands.low:
        return "channels = Identity(image)\n"
    text = _constant("order", "int64", *(band - 1 for band in bands.order))
    if not bands.low:
        return text + "channels = Gather <axis = 2> (image, order)\n"
    gains = (255 / (high - low) for low, high in zip(bands.low, bands.high, strict=True))
    return f"""{text} {_constant("low", "float", *bands.low)} {_constant("gain", "float", *gains)}
        unit = Constant <value_float = 1.0> ()
        picked = Gather <axis = 2> (image, order)
        raised = Sub(picked, low)
        stretched = Mul(raised, gain)
        channels = QuantizeLinear(stretched, unit)
    """


def _scale(rule: Resize) -> str:
    """From `channels` to `scaled`, with `Resize.factor`."""
    text = "size = Shape <end = 2> (image)\n"
    if rule == Resize():
        return text + "scaled = Identity(channels) scaled_size = Identity(size)\n"
    return f"""{text}
        {_constant("side", "double", rule.max_side or 1e18)}
        {_constant("most", "double", 1e18 if rule.letterbox and rule.max_side else rule.scale)}
        {_constant("d0", "double", 0)} {_constant("d1", "double", 1)} {_constant("half", "double", 0.5)}
        start = Squeeze(d0)
        step = Squeeze(d1)
        lengths = Cast <to = 11> (size)
        longest = ReduceMax(lengths)
        fit = Div(side, longest)
        factor = Min(fit, most)
        exact_lengths = Mul(lengths, factor)
        round_lengths = Round(exact_lengths)
        new_lengths = Max(round_lengths, d1)
        scaled_size = Cast <to = 7> (new_lengths)
        resampled0 = Cast <to = 1> (channels)
        {_resample(0)} {_resample(1)}
        rounded = Round(resampled2)
        scaled = Cast <to = 2> (rounded)
    """


def _resample(axis: int) -> str:
    """Each new pixel is the mean over a span at least one old pixel wide, read from a running sum.

    That averages when shrinking and is bilinear when enlarging, as `images.pixels.resize` is. ONNX's Resize has no
    averaging mode.
    """
    edges = "".join(
        f"""{edge}_free@ = {operation}(centres@, reach@)
        {edge}_above@ = Max({edge}_free@, d0)
        {edge}@ = Min({edge}_above@, old@)
        {edge}_floor@ = Floor({edge}@)
        {edge}_pixel@ = Min({edge}_floor@, last@)
        {edge}_index@ = Cast <to = 7> ({edge}_pixel@)
        {edge}_rest@ = Sub({edge}@, {edge}_pixel@)
        {edge}_rest32@ = Cast <to = 1> ({edge}_rest@)
        {edge}_share@ = Reshape({edge}_rest32@, along@)
        {edge}_before@ = Gather <axis = @> (sums@, {edge}_index@)
        {edge}_value@ = Gather <axis = @> (resampled@, {edge}_index@)
        {edge}_part@ = Mul({edge}_value@, {edge}_share@)
        {edge}_sum@ = Add({edge}_before@, {edge}_part@)
        """
        for edge, operation in (("begin", "Sub"), ("end", "Add"))
    )
    return f"""{_constant("along@", "int64", -1, *[1] * (2 - axis))}
        axis@ = Squeeze(i@)
        old@ = Gather(lengths, axis@)
        new@ = Gather(new_lengths, axis@)
        last@ = Sub(old@, d1)
        stride@ = Div(old@, new@)
        span@ = Max(stride@, d1)
        reach@ = Mul(span@, half)
        counter@ = Range(start, new@, step)
        middles@ = Add(counter@, half)
        centres@ = Mul(middles@, stride@)
        sums@ = CumSum <exclusive = 1> (resampled@, axis@)
        {edges}
        total@ = Sub(end_sum@, begin_sum@)
        widths@ = Sub(end@, begin@)
        widths32@ = Cast <to = 1> (widths@)
        divisors@ = Reshape(widths32@, along@)
        resampled{axis + 1} = Div(total@, divisors@)
    """.replace("@", str(axis))


def _pad(rule: Resize, divisor: int) -> str:
    """From `scaled` to the network's inputs."""
    return f"""{_constant("square", "int64", (rule.max_side or 0) if rule.letterbox else 0)}
        {_constant("divisor", "int64", divisor)} {_constant("image_axes", "int64", 0, 1)}
        filler = Constant <value = uint8 {{{PAD_VALUE}}}> ()
        least_size = Max(scaled_size, square)
        negated = Neg(least_size)
        missing = Mod(negated, divisor)
        padded_size = Add(least_size, missing)
        extra = Sub(padded_size, scaled_size)
        pads = Concat <axis = 0> (i0, i0, extra)
        padded = Pad(scaled, pads, filler, image_axes)
        "{NETWORK}images" = Unsqueeze(padded, i0)
        "{NETWORK}min_score" = Identity(min_score)
    """


def _clip() -> str:
    """From the network's rows to `found_boxes`, `found_scores` and `found_labels`, inside the scaled image."""
    return f"""corners = Slice("{NETWORK}rows", i0, i4, i1)
        {_constant("xyxy", "int64", 1, 0, 1, 0)}
        scaled_ends = Gather(scaled_size, xyxy)
        limits = Cast <to = 1> (scaled_ends)
        positive = Relu(corners)
        clipped = Min(positive, limits)
        firsts, seconds = Split <axis = 1, num_outputs = 2> (clipped)
        sides = Sub(seconds, firsts)
        thinnest = ReduceMin <keepdims = 0> (sides, i1)
        has_area = Greater(thinnest, f0)
        found_boxes = Compress <axis = 0> (clipped, has_area)
        found_rows = Compress <axis = 0> ("{NETWORK}rows", has_area)
        score_column = Constant <value_int = 4> ()
        label_column = Constant <value_int = 5> ()
        found_scores = Gather <axis = 1> (found_rows, score_column)
        float_labels = Gather <axis = 1> (found_rows, label_column)
        found_labels = Cast <to = 7> (float_labels)
    """


def _rank(nms_iou: float | None, classes: int) -> str:
    """To the outputs: what survives any suppression, best first, in pixels of the original."""
    choose = "count = Shape(found_scores) scores, chosen = TopK(found_scores, count)"
    if nms_iou is not None:
        choose = f"""{_constant("classes", "int64", *range(classes))} {_constant("overlap", "float", nms_iou)}
            {_constant("no_cap", "int64", 2**31 - 1)} {_constant("no_score", "float", 0)}
            class_column = Unsqueeze(classes, i1)
            is_class = Equal(class_column, found_labels)
            class_scores = Where(is_class, found_scores, f0)
            score_batch = Unsqueeze(class_scores, i0)
            box_batch = Unsqueeze(found_boxes, i0)
            triples = NonMaxSuppression(box_batch, score_batch, no_cap, overlap, no_score)
            box_column = Squeeze(i2)
            survivors = Gather <axis = 1> (triples, box_column)
            surviving_scores = Gather(found_scores, survivors)
            count = Shape(survivors)
            scores, ranks = TopK(surviving_scores, count)
            chosen = Gather(survivors, ranks)"""
    return f"""{choose}
        labels = Gather(found_labels, chosen)
        chosen_boxes = Gather(found_boxes, chosen)
        original_ends = Gather(size, xyxy)
        original_limits = Cast <to = 1> (original_ends)
        growth = Div(original_limits, limits)
        boxes = Mul(chosen_boxes, growth)
    """
