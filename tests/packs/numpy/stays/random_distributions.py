import numpy as np

ARGUMENTS = {
    "beta gamma f wald vonmises noncentral_chisquare lognormal gumbel laplace logistic": (2, 3),
    "chisquare exponential pareto poisson power rayleigh standard_t weibull zipf": (2.5,),
    "binomial negative_binomial": (100, 0.4),
    "geometric logseries": (0.6,),
    "triangular": (0, 1, 4),
}
for source in (np.random.default_rng(11), np.random.RandomState(11)):
    for names, arguments in ARGUMENTS.items():
        for name in names.split():
            draws = getattr(source, name)(*arguments, size=2000)
            print(name, draws.dtype, draws[-2:], draws.sum())
