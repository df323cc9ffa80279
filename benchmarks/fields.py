"""Library searches among spectra, and distances on a phylogeny, beside each field's tool."""

from functools import partial

import numpy as np
from harness import Race, first_values_agree
from scipy import sparse

import skot


def flash_search(peaks, is_library, archive):
    """Return a function that finds each query's top hit, without regard to its precursor."""
    from ms_entropy import FlashEntropySearch

    spectra = [
        {"id": k, "precursor_mz": precursor, "peaks": own.astype(np.float32)}
        for k, (own, precursor) in enumerate(zip(peaks, archive["precursor"], strict=True))
    ]
    options = {"precursor_ions_removal_da": None}  # which finds more, and is what skot is given
    flash, queries = FlashEntropySearch(), [spectra[k] for k in np.flatnonzero(~is_library)]
    library = flash.build_index([spectra[k] for k in np.flatnonzero(is_library)], **options)
    rows = np.flatnonzero(is_library).searchsorted([own["id"] for own in library])

    def top_hit(query):
        found = flash.search(query["precursor_mz"], query["peaks"], method="open", **options)
        return rows[found["open_search"].argmax()]

    return lambda: [top_hit(query) for query in queries]


def library_search(p, k, data):
    peaks, is_library, archive = data.peak_lists()
    clouds = np.array([skot.Cloud(x[:, 0], x[:, 0] * np.sqrt(x[:, 1])) for x in peaks])
    library, queries = list(clouds[is_library]), list(clouds[~is_library])
    model = skot.OTKNeighborsTransformer(k, max_cost=0.02, p=p).fit(library)
    brute = skot.OTKNeighborsTransformer(k, max_cost=0.02, p=p, algorithm="brute").fit(library)
    expected = brute.kneighbors(queries[::20])[1]
    return Race(
        f"{k}-NN, MassBank, `p={p}`",
        "`ms_entropy`'s Flash search",
        partial(model.kneighbors, queries),
        flash_search(peaks, is_library, archive),
        len(queries),
        "query",
        agree=lambda ours, _: np.testing.assert_array_equal(ours[1][::20], expected),
    )


def unifrac(name, engine, data):
    from skbio import TreeNode
    from skbio.diversity import beta_diversity

    archive = data.load(f"microbiome_{name}")
    counts, edges, lengths = archive["counts"], archive["edge"], archive["length"]
    nodes = [TreeNode(str(k), 0.0) for k in range(len(edges) + 1)]
    for (parent, child), length in zip(edges, lengths, strict=True):
        nodes[child].length = length
        nodes[parent].append(nodes[child], uncache=False)
    root, taxa = nodes[0].root(), [node.name for node in nodes[: counts.shape[1]]]
    # Each library gets its own kind of tree beforehand.
    tree = skot.Geodesic(sparse.csr_array((lengths, edges.T), (len(nodes),) * 2), range(len(taxa)))
    return Race(
        f"weighted UniFrac, {len(counts)} samples of {len(taxa):,} taxa",
        f"scikit-bio, {engine}",
        lambda: skot.pairwise_distances(counts, support=tree),
        lambda: (
            beta_diversity(
                "weighted_unifrac", counts, taxa=taxa, tree=root, validate=False, engine=engine
            ).data
        ),
        len(counts) * (len(counts) - 1) // 2,
        agree=partial(first_values_agree, rtol=1e-12),
    )


RACES = [
    *(partial(library_search, p, k) for p, k in ((1, 1), (2, 1), (1, 5))),
    *(partial(unifrac, "globalpatterns", engine) for engine in ("cython", "numba")),
    partial(unifrac, "throat", "numba"),
]
