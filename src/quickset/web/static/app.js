// Pages come from the server. These scripts send their forms to the API, and follow running jobs.

import "./buttons.js";
import "./jobs.js";
import "./reading.js";
import "./scoring.js";
import "./training.js";
import "./upload.js";
