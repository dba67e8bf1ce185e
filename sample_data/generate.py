"""Write the sample data: `python sample_data/generate.py`. It is synthetic, with fixed seeds."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

# Each sector is a supply chain: a company is linked to the one before it and the one after.
SECTORS = {
    "Energy": "OilWells Pipelines Refinery FuelDepots PetrolStations Haulage",
    "Food": "Seeds Farms Mills Bakeries Grocers Caterers",
    "Building": "Quarries Cement Builders Estates Landlords Hotels",
    "Computing": "Silicon Chips Boards Servers Cloud Apps",
    "Clothing": "Cotton Spinners Weavers Tailors Boutiques Laundries",
}
PATHWAYS = ["GLY", "RIB", "HSP", "CYC", "IFN", "WNT", "OXP", "LIP"]
GENES_PER_PATHWAY = 8
# Each scale is a chain of complaints. All of them also follow one hidden factor, distress.
SCALES = {
    "Mood": "Sad Hopeless Worthless Guilty Tearful",
    "Anxiety": "Worried Tense Restless Irritable Panicky",
    "Body": "Sleepless Tired Unfocused Headache Dizzy",
    "Social": "Lonely Withdrawn Bored Shy Misunderstood",
}
TAXA = 60


def draw(names, links, loadings, n, rng):
    """n rows of Bf + ε, where ε has the partial correlations of `links` and unit variances."""
    precision = pd.DataFrame(np.eye(len(names)), names, names)
    for source, target, partial in links.itertuples(index=False):
        precision.loc[source, target] = precision.loc[target, source] = -partial
    covariance = np.linalg.inv(precision)
    residuals = rng.standard_normal((n, len(names))) @ np.linalg.cholesky(covariance).T
    factors = rng.standard_normal((n, loadings.shape[1]))
    return pd.DataFrame(factors @ loadings.T + residuals / np.sqrt(covariance.diagonal()), columns=names)


def link_table(rows):
    return pd.DataFrame(rows, columns=["source", "target", "partial_correlation"])


def companies(rng):
    """30 companies, their links, and their loadings on a market factor and an oil price factor."""
    sectors = pd.DataFrame(
        [(name, sector) for sector, names in SECTORS.items() for name in names.split()],
        columns=["variable", "sector"],
    )
    links = link_table([(*pair, 0.35) for names in SECTORS.values() for pair in pairwise(names.split())])
    market = rng.uniform(0.8, 1.5, len(sectors))
    oil = sectors["sector"].map({"Energy": 1.3, "Building": -0.9, "Clothing": -0.6}).fillna(0)
    loadings = np.column_stack([market, oil + rng.normal(0, 0.3, len(sectors))])
    return sectors, links, loadings


def stocks():
    """Their daily returns and prices, with volatilities that stand still."""
    rng = np.random.default_rng(1)
    sectors, links, loadings = companies(rng)
    returns = (0.008 * draw(list(sectors["variable"]), links, loadings, 500, rng)).round(5)
    returns.index = pd.bdate_range("2023-01-03", periods=len(returns), name="date").strftime("%Y-%m-%d")

    prices = (rng.uniform(40, 200, len(sectors)) * np.exp(returns.cumsum())).round(2)
    prices = prices.mask(rng.random(prices.shape) < 0.002)  # Days without a quote.
    prices.loc[:"2023-06-30", "Apps"] = np.nan  # A late listing.
    return returns, prices, sectors, links


def stormy_market():
    """Three years of prices in which each factor and each residual is a GARCH(1, 1), and some portfolios."""
    (sectors, links, loadings), rng = companies(np.random.default_rng(1)), np.random.default_rng(6)
    names, days = list(sectors["variable"]), 750
    shocks = np.hstack([rng.standard_normal((days, 2)), draw(names, links, loadings[:, :0], days, rng)])
    variances = np.ones(shocks.shape[1])
    for today in shocks:
        today *= np.sqrt(variances)
        variances = 0.02 + 0.1 * today**2 + 0.88 * variances
    returns = 0.008 * (shocks[:, :2] @ loadings.T + shocks[:, 2:])
    dates = pd.bdate_range("2022-01-03", periods=days, name="date").strftime("%Y-%m-%d")
    prices = pd.DataFrame(rng.uniform(40, 200, len(names)) * np.cumprod(1 + returns, axis=0), dates, names)
    members = pd.get_dummies(sectors.set_index("variable")["sector"]) / 6
    portfolios = {
        "equal": members.mean(axis=1),
        "energy": members["Energy"],
        "food_less_computing": members["Food"] - members["Computing"],
    }
    return prices.round(2), pd.DataFrame(portfolios).round(4)


def wired(names):
    """The genes of these pathways, and their links."""
    pathways = pd.DataFrame(
        [(f"{pathway}{j + 1}", pathway) for pathway in names for j in range(GENES_PER_PATHWAY)],
        columns=["variable", "pathway"],
    )
    # The first gene of a pathway drives three others, one of them by repression. A cascade follows.
    wiring = [
        (1, 2, 0.45),
        (1, 3, 0.45),
        (1, 4, -0.45),
        (4, 5, 0.4),
        (5, 6, 0.45),
        (6, 7, -0.45),
        (7, 8, 0.45),
    ]
    links = link_table([(f"{name}{i}", f"{name}{j}", r) for name in names for i, j, r in wiring])
    return pathways, links


def genes():
    """Expression of 64 genes in 200 samples, with one hidden factor and a known batch effect."""
    rng = np.random.default_rng(2)
    pathways, links = wired(PATHWAYS)
    logs = draw(list(pathways["variable"]), links, rng.normal(0, 1, (len(pathways), 1)), 200, rng)
    logs.index = pd.Index([f"sample{i + 1:03}" for i in range(len(logs))], name="sample")
    batch = rng.integers(3, size=len(logs))
    logs += rng.normal(0, 1, (3, len(pathways)))[batch]
    expression = np.exp(rng.uniform(4, 7, len(pathways)) + 0.5 * logs).round(1)
    samples = pd.DataFrame({"batch": np.array(["march", "june", "october"])[batch]}, logs.index)
    return expression.T.rename_axis("gene"), samples, pathways, links


def biopsies():
    """The first three pathways in two biopsies from each of 80 patients, who differ a good deal."""
    rng = np.random.default_rng(3)
    pathways, links = wired(PATHWAYS[:3])
    names, patients = list(pathways["variable"]), 80
    logs = draw(names, links, np.zeros((len(names), 0)), 2 * patients, rng)
    samples = pd.DataFrame(
        [(f"patient{i + 1:02}", time) for i in range(patients) for time in ("before", "after")],
        columns=["patient", "time"],
    )
    logs += rng.normal(0, 1.5, (patients, len(names))).repeat(2, axis=0)
    logs += np.outer(samples["time"] == "after", rng.normal(0, 1, len(names)))
    expression = np.exp(rng.uniform(4, 7, len(names)) + 0.4 * logs).round(1)
    return samples.join(expression)


def survey():
    """Answers from 1 to 5 by 600 day and 600 night workers. Only at night is Sleepless linked to Worried."""
    rng = np.random.default_rng(4)
    scales = pd.DataFrame(
        [(item, scale) for scale, items in SCALES.items() for item in items.split()],
        columns=["item", "scale"],
    )
    names = list(scales["item"])
    shared = [(*pair, 0.3) for items in SCALES.values() for pair in pairwise(items.split())]
    links = {"day": shared, "night": [*shared, ("Worried", "Sleepless", 0.4)]}
    distress = rng.uniform(0.5, 0.8, (len(names), 1))
    feelings = pd.concat([draw(names, link_table(rows), distress, 600, rng) for rows in links.values()])
    answers = pd.DataFrame(1 + np.digitize(feelings, [-1.5, -0.5, 0.5, 1.5]), columns=names)
    answers = answers.mask(rng.random(answers.shape) < 0.01, 99)  # "Prefer not to say".
    answers.insert(0, "shift", np.repeat(list(links), 600))
    answers = answers.iloc[rng.permutation(len(answers))]
    answers.index = pd.Index([f"R{i + 1:04}" for i in range(len(answers))], name="respondent")
    return answers, scales


def microbiome():
    """Read counts of 60 taxa in 300 samples of uneven depth. The last 15 taxa are rare, and have no links."""
    rng = np.random.default_rng(5)
    names = [f"OTU{j + 1:02}" for j in range(TAXA)]
    # Guilds of five: four taxa feed each other in a chain, and the last two compete.
    links = link_table(
        [(names[j], names[j + 1], -0.4 if j % 5 == 3 else 0.4) for j in range(45) if j % 5 < 4]
    )
    diet = rng.normal(0, 0.7, (TAXA, 1))
    typical = np.r_[rng.uniform(-1.5, 1.5, 45), rng.uniform(-8, -6, 15)]
    abundance = np.exp(typical + draw(names, links, diet, 300, rng).to_numpy())
    depths = rng.integers(2_000, 30_000, len(abundance))
    counts = rng.multinomial(depths, abundance / abundance.sum(axis=1, keepdims=True))
    samples = [f"S{i + 1:03}" for i in range(len(counts))]
    return pd.DataFrame(counts.T, pd.Index(names, name="#OTU ID"), samples), links


def diary():
    """Six moods of 40 people at 5 prompts on each of 14 days. A fifth of the prompts go unanswered."""
    rng = np.random.default_rng(6)
    names = ["Stressed", "Worried", "Sad", "Tired", "Cheerful", "Relaxed"]
    links = link_table(
        [
            ("Stressed", "Worried", 0.35),
            ("Worried", "Sad", 0.3),
            ("Sad", "Cheerful", -0.3),
            ("Cheerful", "Relaxed", 0.35),
        ]
    )
    keys = pd.MultiIndex.from_product(
        [range(101, 141), range(1, 15), range(1, 6)], names=["ID", "day", "beep"]
    )
    moods = draw(names, links, np.zeros((6, 1)), len(keys), rng).to_numpy(copy=True).reshape(40, 14, 5, 6)
    usual = 0.3 * np.eye(6)
    usual[[1, 3, 4], [0, 1, 3]] = (
        0.2,
        0.2,
        -0.2,
    )  # Stress leads to worry, that to tiredness, and that to less cheer.
    own = usual + rng.normal(0, 0.05, (40, 6, 6))
    for beep in range(1, 5):
        moods[:, :, beep] += moods[:, :, beep - 1] @ own.mT
    ratings = (50 + 10 * moods + rng.normal(0, 8, (40, 1, 1, 6))).reshape(-1, 6).round().clip(0, 100)
    ratings[rng.random(len(ratings)) < 0.2] = np.nan
    return pd.DataFrame(ratings, keys, names).astype("Int64")


def write(folder):
    returns, prices, sectors, links = stocks()
    returns.to_csv(folder / "returns.csv", float_format="%.5f")
    returns.to_parquet(folder / "returns.parquet", use_dictionary=False, compression="zstd")
    prices.to_csv(folder / "prices.csv")
    sectors.to_csv(folder / "sectors.csv", index=False)
    links.to_csv(folder / "returns_true_edges.csv", index=False)
    prices, portfolios = stormy_market()
    prices.to_csv(folder / "market.csv")
    portfolios.to_csv(folder / "portfolios.csv")
    expression, samples, pathways, links = genes()
    expression.to_csv(folder / "genes.csv")
    samples.to_csv(folder / "batches.csv")
    pathways.to_csv(folder / "pathways.csv", index=False)
    links.to_csv(folder / "genes_true_edges.csv", index=False)
    biopsies().to_csv(folder / "biopsies.csv", index=False)
    answers, scales = survey()
    answers.to_csv(folder / "survey.csv")
    scales.to_csv(folder / "scales.csv", index=False)
    counts, links = microbiome()
    counts.to_csv(folder / "otu_table.csv")
    links.to_csv(folder / "otu_true_edges.csv", index=False)
    diary().to_csv(folder / "diary.csv")


if __name__ == "__main__":
    write(Path(__file__).parent)
