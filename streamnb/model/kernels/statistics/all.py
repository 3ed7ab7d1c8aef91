"""Every statistic, in the order in which they take a row."""

from streamnb.model.kernels.statistics import bernoulli, centroids, counts, gaussian

STATISTICS = gaussian.STATISTIC, counts.STATISTIC, bernoulli.STATISTIC, centroids.STATISTIC
