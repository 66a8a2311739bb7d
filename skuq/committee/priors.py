"""The one table of priors: what a committee expects before it has seen a held-out row.

Each class below is a group of them. Those in ``FITTED`` were fitted on public data sets and then
rounded, and ``python -m benchmarks.priors`` derives them again from a folder of such sets. The
others state a policy, or a margin that keeps a stated rate. Limits on time and memory, and guards
against rounding, are no priors, and stand beside their code.
"""

from collections.abc import Mapping
from typing import NamedTuple

from skuq.novelty.score import Signal


class Normal(NamedTuple):
    """A Gaussian prior."""

    usual: float
    spread: float


class WeightPrior(NamedTuple):
    """A member's usual weight, and the spread of that weight's logarithm."""

    usual: float
    spread: float
    # False for a member that no candidate can replace, since it knows what no label says.
    gives_way: bool = True

    def times(self, factor: float) -> "WeightPrior":
        return self._replace(usual=factor * self.usual) if self.gives_way else self


class Candidate(NamedTuple):
    """A member that may help much or not at all."""

    weight: WeightPrior
    # What the others may keep of their usual weights if it helps.
    shares_left: tuple[float, ...]
    # The log odds that it helps, before any held-out row is seen.
    log_odds: float


class StackingPrior(NamedTuple):
    """What to expect of the members before seeing any held-out row."""

    weights: dict[str, WeightPrior]
    # The spread of the logarithm of a factor that all weights share.
    shared_spread: float
    # The fewer, the sooner held-out rows overrule a prior that is far off.
    degrees_of_freedom: float = 100
    # The mean of all folds' networks can be sharper than one, the more so the weaker they are.
    # These are the factors on the weights when every held-out row is right, and when none is.
    sharpening: tuple[float, float] = (1, 1)
    # How much of the classes' log shares the scores usually hold, and its spread; 0 fixes it.
    # Members that try to treat all classes alike lean towards the larger ones all the same.
    lean: tuple[float, float] = (0.45, 0.4)
    candidates: Mapping[str, Candidate] = {}


class ErrorPrior(NamedTuple):
    """What is expected of the errors, in the deviations that a model claims."""

    scale: float
    # How many held-out rows that expectation is worth.
    rows: float
    # At this many rows, the errors' own quantile counts as much as Student's.
    rows_for_a_quantile: float
    # Fitting a warp or a weight to the held-out rows flatters their errors by about so many rows.
    fitted_rows: float


class ProcessPrior(NamedTuple):
    """Beliefs in the logarithms of the kernel's settings, and in the target's bend."""

    matern: Normal = Normal(-1, 1.2)
    line: Normal = Normal(-1, 1.2)
    curve: Normal = Normal(-1.5, 1.2)
    # The Matérn part's inverse squared length, over all columns together.
    sharpness: Normal = Normal(-0.7, 0.7)
    noise: Normal = Normal(-2, 1.5)
    # What the rows of one unit have in common, and a new unit does not share.
    unit: Normal = Normal(-2, 1.5)
    bend: Normal = Normal(0, 0.7)
    # How far one column's weight may stray from the rest: in all parts, and in one part.
    relevance: float = 1.3
    own_relevance: float = 0.6


class PoolPrior(NamedTuple):
    """What a pool does for a kind of data. Both powers are of the labelled rows per class."""

    weight: float
    power_of_the_weight: float
    share_left: float  # of the other members' weights
    power_of_the_share: float
    log_odds: float  # that it helps
    weight_of_self_training: float = 0  # as a multiple of the spread labels' own


class Tables:
    """A classifier on a table. Weights are for 10 rows of 3 classes, in 20 columns."""

    selective_weight = 0.23  # of the discriminant that favours relevant columns
    selective_shrinkage = 15.0  # of its covariance, in rows
    relevance_power = 1.5  # a column counts there by this power of the variance that it explains
    separation_power = 0.95  # any discriminant's scores are divided by this power of their spread
    kernel_weight = 1.35  # of the kernel on whitened distances
    kernel_shrinkage = 0.12  # of the covariance within the classes, in mean squared lengths
    kernel_sharpness = 4.0  # its inverse squared length scale
    kernel_tail = 1 / 6  # the smaller, the further it is from a Gaussian
    kernel_penalty = 0.7  # its ridge
    laplace_weight = 0.85  # of the kernel on the sum of the columns' differences
    laplace_floor = 0.1  # the relevance that any column has there, with two classes
    laplace_penalty = 0.2  # its ridge
    class_power = 0.5  # all weights grow with this power of the classes,
    column_power = 0.25  # and of the columns
    row_power = 0.25  # this power of the rows moves weight from the kernels to the discriminant
    lone_row_bonus = 0.6  # the extra weight at one row per class
    spread = 0.95  # of each weight's logarithm
    trees_weight = 0.6  # if the trees help
    trees_log_odds = -1.6  # that they do
    squashed_from = 2.0  # in scales: a value beyond this grows only as its logarithm
    deviation_power = 0.75  # a scale lies this far from the median distance to the deviation


class Embeddings:
    """A classifier on a pretrained model's features. Images use the same two members."""

    discriminant_weight = 2.3  # of the discriminant on rows of unit length, for 3 classes
    discriminant_shrinkage = 0.15  # in rows per column
    length_share = 0.25  # of a mean's squared length, which noise inflates, counts against it
    kernel_weight = 10.0  # the kernel's settings mean the same as for a table
    kernel_shrinkage = 0.5
    kernel_sharpness = 2.0
    kernel_tail = 20.0
    kernel_penalty = 0.13
    selective_weight = 0.45  # of a table's discriminant, for columns beside the embedding
    spread = 0.4  # of the first two weights' logarithms


class Images:
    """A classifier on pixels. Weights are for 10 images of 3 classes."""

    discriminant_weight = 0.65
    kernel_weight = 2.0
    networks_weight = 0.105
    class_power = 0.6  # all weights grow with this power of the classes,
    row_power = 0.05  # and of the rows
    networks_row_power = 0.25  # the networks improve faster with more rows
    spread = 0.15  # of each weight's logarithm
    sharpening_if_right = 0.88  # the factor on the weights if all held-out rows are right,
    sharpening_if_wrong = 1.25  # and if none is: weak networks gain most from being averaged


class Unlabelled:
    """What unlabelled rows teach a classifier."""

    # Neighbours share a class where many columns of one kind add up, as pixels or bases do.
    embeddings = PoolPrior(0.2, 0.15, 0.15, 0.33, 3, 8)
    many_of_one_kind = PoolPrior(1.2, 0, 0.1, 0.55, 2)  # from 64 columns
    few_of_one_kind = PoolPrior(0.45, -0.4, 0.55, 0.2, 0.3)  # up to 16
    mixed_columns = PoolPrior(0.25, -0.3, 0.75, 0.1, -0.3)
    spread = 0.6  # of the logarithm of its weight
    half_weight_at = 0.15  # unlabelled rows for each labelled one
    components_per_class = 5.0  # the pool's principal components fade out around so many,
    extra_components = 10.0  # and so many more
    whitening = 0.1  # the power by which small components are raised
    evening = 0.5  # the power by which rows are drawn towards one length
    least_say_of_the_labels = 0.3  # in where the classes' centre lies
    passed_on = 0.85  # the share of its labels that a row hands to its neighbours
    sharpening = 3.0  # the power by which the first round's result becomes a second source
    floor = 0.4  # of an even guess, which a class keeps where none of its labels arrive
    ridge_weight = 0.35  # of the ridge regression that learns from its own guesses
    ridge_penalty = 0.2  # for the labels,
    guess_penalty = 0.5  # and for the guesses
    ridge_certainty = 3.0  # the factor on its scores when they become guesses
    guess_weight = 0.1  # of a row of the pool there, in labels,
    most_guess_weight = 40.0  # and of all of them together
    typical_score = 1.2  # from this multiple of its class's mean score, a guess counts in full
    hint_weight = 1.2  # of the spread labels, in the guesses of the self-trained discriminant
    label_weight = 2.0  # of a discriminant of the labels alone, in those guesses
    certainty = 2.0  # the factor on those guesses' logits
    trust_power = 5.0  # a row counts there as this power of its guess's probability
    shrinkage = 2.5  # of that discriminant's covariance, in mean variances
    length_share = 0.85  # as for embeddings


class Names:
    """What the classes' names teach."""

    centring = 0.7  # the share taken off a name's nearness to all rows
    caution = 2.5  # a doubt whether names mean anything lowers their weight by this power
    share = 0.65  # that they keep of the weight which they earn alone
    giving_way = 0.12  # how much the other members yield, for each unit of that weight
    spread = 0.5  # of the logarithm of their weight
    share_after_teaching = 0.75  # left to them where they also speak through the pool
    worth_of_a_row = 0.15  # each further row per class takes this off their say in the pool


class Signals:
    """How the signs of an unfamiliar row count."""

    nearest_row = Signal(1, 0.5, 0.05)  # the distance to it, in a table
    weak_kernel = Signal(0.3, 2, 0.02)  # how little the kernel's best class stands out there
    nearest_direction = Signal(0.2, 2, 0.05)  # the same two, among embeddings
    weak_embedding_kernel = Signal(1, 2, 0.02)


class Regression:
    """A regressor's Gaussian processes, and its intervals."""

    kernel = ProcessPrior()
    errors = ErrorPrior(scale=1.2, rows=20, rows_for_a_quantile=100, fitted_rows=1)
    # Among very many columns, a process finds more pattern by chance, and is too sure.
    errors_of_many_columns = ErrorPrior(scale=1.5, rows=10, rows_for_a_quantile=100, fitted_rows=1)
    chosen_columns_log_odds = -2.0  # columns chosen for their correlation seem to explain more
    likelihood_power = 0.3  # no process is the true model, so at 20 rows its fit counts this much
    doubt_in_a_trend = 0.2  # the share of a column's trend that may be off beyond its range
    margin_of_a_trend = 0.35  # the same for an interval's shorter side, in the target's units


class Prevalence:
    """The classes' shares of a batch or a pool."""

    pull = 0.03  # the share of the way that each step goes back to the model's own shares
    say_of_the_clusters = 0.55  # in a row's class, beside the model's own likelihoods;
    half_say_at = 15.0  # so many labels per class halve it
    label_weight = 2.0  # of a held-out row in its cluster, in rows of the batch
    degrees_of_freedom = 4.0  # of a cluster's Student distribution
    spread_of_a_lean = 2.5  # by which a trained model's log odds of a class may be off
    unseen_mistakes = 0.3  # the sure mistakes that a class's held-out rows may have missed
    steadying = 0.004  # keeps the intervals finite where classes cannot be told apart
    least_share = 0.3  # of an even share: what a class may have where none of it was found


FITTED = Tables, Embeddings, Images, Unlabelled, Names, Signals, Regression, Prevalence


class Stacking:
    """Members of which little is known."""

    free_spread = 1.2  # of the logarithm of a weight that depends much on the problem
    smallest_chance = 0.2  # a candidate that is less likely than this to help is dismissed
    networks_weight = 0.3  # on a table or an embedding, with very many rows;
    networks_half_at = 60.0  # they get half of it at so many rows per class
    own_backbone_weight = 0.4  # it may be pretrained, so it starts as an equal
    further_classifier = Candidate(WeightPrior(0.7, 1.2), shares_left=(1, 0.1), log_odds=-2)
    # Both of a wrapped classifier's scores rise with a class's probability, so no weights change
    # which class leads. The second mends probabilities of 0 and 1 that mean less than they say.
    wrapped_logits, wrapped_probabilities = WeightPrior(0.8, 0.6), WeightPrior(0.1, 1.5)
    # A regressor's members' shares of the prediction.
    networks_on_tables, networks_on_images = Normal(0.15, 0.15), Normal(0.3, 0.3)
    further_regressor = Normal(0.5, 0.5)  # also for networks on the user's own backbone
    price_of_a_share = 2.0  # in nats: what a further regressor must add to the likelihood
    wrapped_errors = ErrorPrior(scale=1, rows=0, rows_for_a_quantile=20, fitted_rows=4)
    wrapped_doubt_in_a_trend = 0.5  # a forest does not follow a trend beyond the data at all
    wrapped_share_of_doubt = 0.3  # of a usual row's variance, which is due to its distance


class Guards:
    """Signs that notice what ``Signals`` would miss."""

    farthest_cell = Signal(0, 2, 0.1)
    changed_constant = Signal(0, 2, 0.05)
    far_embedding = Signal(0, 3, 0.2)  # in its own units, and not by its direction
    table_features, embedding_features = Signal(0.3, 2, 0.02), Signal(0, 2, 0.02)  # networks'
    weak_wrapped_class = Signal(0.3, 2, 0.2)
    # Of images: their texture, local shapes, layout, and features in the networks.
    texture, shapes = Signal(1, 0.5, 0.05), Signal(0.5, 0.5, 0.05)
    layout, image_features = Signal(0.5, 2, 0.02), Signal(0.75, 2, 0.02)


class Accepting:
    """The margins that keep the rates of accepted rows."""

    batch = 400  # the rate is to hold in a batch of this size, and not just in the long run
    chance_of_passing = 0.037  # how often a fit may pass it: some room under one in twenty
    chance_of_no_example = 0.2  # that no held-out row shows a mistake as common as the rate
    spread_of_the_shift = 0.7  # by which the log odds of confidence may be off
    spread_of_the_stretch = 0.35  # the same for the logarithm of a factor on them
    # Shares of errors that no confidence removes, such as wrong labels, and their chances.
    floors = (0, 0.6), (0.01, 0.25), (0.03, 0.04), (0.12, 0.11)
    # Sure rows may be off in another way than the rest, as where a kernel's scores level off.
    # Beyond these log odds, the true ones may rise faster by any of these shares.
    bent_from, bends = 1.5, (-0.2, 0, 0.5)


class ClassRates:
    """Where a class's cases may lie, with the chance of each way, and the margin on its rate."""

    # They are as dense as this power of its probability, which is 1 if that is calibrated.
    powers = (0.1, 0.02), (0.35, 0.06), (0.6, 0.12), (0.8, 0.2), (1, 0.3), (1.25, 0.2), (1.6, 0.1)
    # This share of them is scattered among all the rows.
    scattered = (0, 0.87), (0.15, 0.06), (0.4, 0.03), (1, 0.04)
    wrong_labels = 0.01  # the share of its labels that may be on other classes' rows
    margin = 0.8  # the share of its rate that the smallest class may not plan on
    half_margin_at = 0.45  # held-out rows that would be lost at the full rate


class Population:
    """When a pool is unlike the labelled rows. The first three are in standard errors."""

    picked_from = 2.0  # a pool this much surer may well mean that hard rows were picked
    skipped_from = 2.7  # one this much less sure, that unclear rows were passed over
    elsewhere_from = 3.0  # one this much more novel comes from another source
    skipped_beyond_the_ranks = 2.0  # not all such rows are the least sure, so there are more
    uncovered_from = 4.5  # in nats: how unlikely a cluster's lack of labels must be
    most_labels_per_row = 0.2  # that the pool leads one to expect. More were chosen on purpose
    surest_uncovered = 0.6  # the mean rank in confidence up to which such a cluster is suspect


class Scorecard:
    """What a scorecard expects of the model in use, and of more labels."""

    errors_left = 0.9  # the least share of a fold's mistakes that the model of all rows keeps
    rmse_left = 0.75  # the same for a regressor's error
    doubt_of_a_step = 3.0  # a line's error beyond the held-out rows counts so many times
    hidden_kurtosis = 1.5  # few rows hide how heavy the errors' tail is, by this factor,
    smallest_kurtosis = 8.0  # and it is taken to be at least this
    gain = Normal(0.13, 0.1)  # the share of the mistakes that twice the labels remove
    diminishing = 0.8  # each doubling removes this part of the share that the last one did
    rmse_gain = 0.15  # the share of its overfitting that a regressor of 20 rows would lose,
    rmse_gain_of_skill = 0.25  # and how much more if it explains all
    rmse_gain_power = 0.3  # both fall with this power of the rows
