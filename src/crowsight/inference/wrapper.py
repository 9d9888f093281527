"""What `Model` does around its network, written in ONNX's text syntax so that an export needs nothing else."""

import onnx

from crowsight.core.card import Bands, ModelCard, Resize
from crowsight.images.pixels import PAD_VALUE
from crowsight.inference.fast_path import Traits
from crowsight.inference.voting import LEAST_VOTER

NETWORK = "network/"
"""The prefix of the bare network's nodes and values."""


def wrapper_model(card: ModelCard, traits: Traits, network: onnx.ModelProto) -> onnx.ModelProto:
    """Surround a network whose names begin with `NETWORK`."""
    source = f"{'float' if card.bands.low else 'uint8'}[height, width, {card.bands.count}] image"
    before = _channels(card.bands) + _scale(card.resize) + _pad(card.resize, traits.size_divisor)
    before += _threshold(card.score_threshold, traits.vote_iou)
    after = _clip() + _rank(traits.nms_iou, len(card.names)) + _vote(traits.vote_iou) + _unscale()
    graph = onnx.parser.parse_graph(f"""
        crowsight ({source}) => (float[count, 4] boxes, float[count] scores, int64[count] labels)
        <int64[1] i0 = {{0}}, int64[1] i1 = {{1}}, int64[1] i4 = {{4}}, float f0 = {{0.0}}>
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
    if rule.stretch:
        return f"""{text} {_constant("scaled_size", "int64", *rule.stretch[::-1])}
            floats = Cast <to = 1> (channels)
            resampled = Resize <mode = "linear", axes = [0, 1]> (floats, , , scaled_size)
            rounded = Round(resampled)
            scaled = Cast <to = 2> (rounded)
        """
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
    """From `scaled` to the network's images."""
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
    """


def _threshold(min_score: float, vote_iou: float | None) -> str:
    return f"""min_score = Constant <value_float = {min_score:.17e}> ()
        least_voter = Constant <value_float = {1 if vote_iou is None else LEAST_VOTER:e}> ()
        "{NETWORK}min_score" = Min(min_score, least_voter)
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
    """To `scores`, `labels` and `chosen_boxes`: what passes the threshold and any suppression, best first."""
    choose = "passed = NonZero(passes) survivors = Squeeze(passed, i0)"
    if nms_iou is not None:
        choose = f"""{_constant("classes", "int64", *range(classes))} {_constant("overlap", "float", nms_iou)}
            {_constant("no_cap", "int64", 2**31 - 1)} {_constant("no_score", "float", 0)}
            passing_scores = Where(passes, found_scores, f0)
            class_column = Unsqueeze(classes, i1)
            is_class = Equal(class_column, found_labels)
            class_scores = Where(is_class, passing_scores, f0)
            score_batch = Unsqueeze(class_scores, i0)
            box_batch = Unsqueeze(found_boxes, i0)
            triples = NonMaxSuppression(box_batch, score_batch, no_cap, overlap, no_score)
            box_column = Constant <value_int = 2> ()
            survivors = Gather <axis = 1> (triples, box_column)"""
    return f"""passes = GreaterOrEqual(found_scores, min_score)
        {choose}
        surviving_scores = Gather(found_scores, survivors)
        count = Shape(survivors)
        scores, ranks = TopK(surviving_scores, count)
        chosen = Gather(survivors, ranks)
        labels = Gather(found_labels, chosen)
        chosen_boxes = Gather(found_boxes, chosen)
    """


def _vote(vote_iou: float | None) -> str:
    """From `chosen_boxes` to `placed_boxes`, as `voting.vote` does; a few at a time, to bound memory."""
    if vote_iou is None:
        return "placed_boxes = Identity(chosen_boxes)\n"
    return f"""{_constant("vote_iou", "float", vote_iou)} {_constant("helping", "int64", 64)}
        {_constant("last_axis", "int64", -1)}
        votes = GreaterOrEqual(found_scores, least_voter)
        voter_boxes = Compress <axis = 0> (found_boxes, votes)
        voter_labels = Compress <axis = 0> (found_labels, votes)
        voter_scores = Compress <axis = 0> (found_scores, votes)
        voter_weights = Mul(voter_scores, voter_scores)
        voter_firsts, voter_seconds = Split <axis = 1, num_outputs = 2> (voter_boxes)
        {_area("voter", "voter_firsts", "voter_seconds")}
        rounded_up = Add(count, helping)
        short_of_it = Sub(rounded_up, i1)
        turn_count = Div(short_of_it, helping)
        turns = Squeeze(turn_count)
        no_boxes = Slice(chosen_boxes, i0, i0)
        placed_boxes = Loop(turns, , no_boxes) <body = voting (int64 turn, bool going, float[a, 4] so_far)
            => (bool still_going, float[b, 4] further) {{
            still_going = Identity(going)
            first = Mul(turn, helping)
            stop = Add(first, helping)
            own_boxes = Slice(chosen_boxes, first, stop)
            own_labels = Slice(labels, first, stop)
            own_rows = Unsqueeze(own_boxes, i1)
            own_classes = Unsqueeze(own_labels, i1)
            own_firsts, own_seconds = Split <axis = 2, num_outputs = 2> (own_rows)
            {_area("own", "own_firsts", "own_seconds")}
            shared_firsts = Max(own_firsts, voter_firsts)
            shared_seconds = Min(own_seconds, voter_seconds)
            {_area("shared", "shared_firsts", "shared_seconds")}
            both_areas = Add(own_area, voter_area)
            union = Sub(both_areas, shared_area)
            least_shared = Mul(union, vote_iou)
            is_close = Greater(shared_area, least_shared)
            is_alike = Equal(own_classes, voter_labels)
            counts = And(is_close, is_alike)
            weights = Where(counts, voter_weights, f0)
            weight = ReduceSum(weights, i1)
            weighted = MatMul(weights, voter_boxes)
            means = Div(weighted, weight)
            has_votes = Greater(weight, f0)
            moved = Where(has_votes, means, own_boxes)
            further = Concat <axis = 0> (so_far, moved)
        }}>
    """


def _area(name: str, firsts: str, seconds: str) -> str:
    return f"""{name}_spans = Sub({seconds}, {firsts})
        {name}_sides = Relu({name}_spans)
        {name}_area = ReduceProd <keepdims = 0> ({name}_sides, last_axis)
    """


def _unscale() -> str:
    """From `placed_boxes` to `boxes`, in pixels of the original."""
    return """original_ends = Gather(size, xyxy)
        original_limits = Cast <to = 1> (original_ends)
        growth = Div(original_limits, limits)
        boxes = Mul(placed_boxes, growth)
    """
