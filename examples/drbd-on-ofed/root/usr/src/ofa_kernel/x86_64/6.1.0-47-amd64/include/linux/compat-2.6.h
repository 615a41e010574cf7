/* A stand-in for the header that OFED includes before every other. */
