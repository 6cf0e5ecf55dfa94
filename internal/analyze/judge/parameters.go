package judge

import "time"

// These are all the judge's parameters. They were chosen against the corpus, and TestErrorRates shows what a change does.

// Values of History.MinCount.
const (
	// MinForSnapshots is for counts taken at chosen moments, which hold little by accident.
	MinForSnapshots = 4
	// MinForSite is for one site.
	MinForSite = 8
	// MinForMixed is for a count in which the start-up of many sites, or of a library, may be mixed.
	MinForMixed = 50
)

const (
	// zScore is how many standard deviations chance is allowed to explain.
	zScore = 2.3
	// collectedShare is the share of a leak that must have had the chance to be finalized.
	collectedShare = 0.25

	// lifeMargin is how many times longer than the closed ones an outstanding one must have lived to be overdue.
	lifeMargin = 1.5
	// Up to mostOutliers long lifetimes are set aside, at one for every outstandingPerOutlier that are older still.
	mostOutliers, outstandingPerOutlier = 4, 8
	// noiseMargin is how many times its own deepest fall a count must rise.
	noiseMargin = 3
	// slowerBy is how much lifetimes must lengthen, or opens outrun closes, before a rising count is more than rising load.
	slowerBy = 1.25

	// shutdownShare is the last share of the work, in which a release is taken for the shutdown.
	shutdownShare = 0.02
	// restShare is the share of the work without arrivals after which they have stopped.
	restShare = 1.0 / 6
	// startShare is the share of the work that start-up may take, and endShare that in which an arrival is too late to tell.
	startShare, endShare = 0.3, 0.25
	// lastingShare is the least share of the work over which a leak must go on.
	lastingShare = 0.12

	// recurringShare is the share of the arrivals that must lie outside the largest bursts.
	recurringShare = 0.2
	// The work is a poor measure if it is under aloneShare of the excess, or if over spellShare of it was done at one time.
	aloneShare, spellShare = 0.15, 0.25

	// Beside a site's own opens, work counts at up to rushRatio times its usual rate. Before and after them, it counts at up to outsideRatio times.
	rushRatio, outsideRatio = 8, 2
	// moment is the longest that one burst can last, if the program then works on.
	moment = time.Second
	// outlierRatio is how many times longer than the closed ones a rare leak must have lived.
	outlierRatio = 10

	// leastRises is in how many spans a count must rise.
	leastRises = 3

	// binCount is how finely a rate is followed.
	binCount = 24
	// warmUpRate is how many times the later rate a warm-up runs at.
	warmUpRate = 2.5
	// mostDrift is how far the arrivals' centre may lie before the middle at a steady rate. At 0.05 the rate nearly halves.
	mostDrift = 0.045
	// slowestCache is the highest power of the work that a filling cache is taken to grow by.
	slowestCache = 0.7
	// cacheOdds is how many times likelier than a steady leak such a cache must be to leave a doubt.
	cacheOdds = 1.5
	// evenDispersion is the dispersion below which arrivals are too even to be random.
	evenDispersion = 0.25
	// unrelatedDispersion is how many times more dispersed along the work than along time arrivals are, if that work is not their cause.
	unrelatedDispersion = 3
	// pauseContrast is how many times longer the pauses between steps are than the gaps within them.
	pauseContrast = 5
)
