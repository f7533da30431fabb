"""Works out which package or product a purl, a CPE or a record means."""
