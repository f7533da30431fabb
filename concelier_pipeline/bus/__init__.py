"""Events on their way out: brokers, the spool, the journal and signatures."""
